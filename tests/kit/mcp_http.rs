//! MCP servers that are endpoints.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};

use super::*;

/// It forgets its session at each call, as one does that restarts. The state is the session that it knows.
async fn endpoint(
    State(session): State<Arc<AtomicUsize>>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
    let answer = |result| json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
    let known = session.load(SeqCst).to_string();
    match text(&request["method"]) {
        _ if header("authorization") != "Bearer key" => StatusCode::FORBIDDEN.into_response(),
        "initialize" => {
            let server = json!({"name": "web", "version": "1"});
            let result =
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": server});
            ([("mcp-session-id", known)], Json(answer(result))).into_response()
        }
        _ if header("mcp-session-id") != known => StatusCode::NOT_FOUND.into_response(),
        "tools/list" => {
            let schema = json!({"type": "object", "properties": {"word": {"type": "string"}}});
            Json(answer(json!({"tools": [{"name": "echo", "inputSchema": schema}]}))).into_response()
        }
        "tools/call" if request["params"]["arguments"]["word"] == "break" => {
            StatusCode::BAD_GATEWAY.into_response()
        }
        "tools/call" => {
            session.fetch_add(1, SeqCst);
            let word = json!({"type": "text", "text": request["params"]["arguments"]["word"]});
            let content = json!({"content": [word, {"type": "image", "data": "", "mimeType": "image/png"}]});
            ([("content-type", "text/event-stream")], format!("data: {}\n\n", answer(content)))
                .into_response()
        }
        _ => StatusCode::ACCEPTED.into_response(),
    }
}

#[tokio::test]
async fn an_endpoint_gets_its_headers_and_is_used_across_its_restarts_and_faults() {
    let echo = |word: Value| Answer::call("mcp__web__echo", json!({"word": word}));
    let words = [json!("one"), json!("two"), json!("break"), json!("three"), json!(4)];
    let world = World::scripted(words.map(echo).into_iter().chain([Answer::text("Done.")]).collect()).await;
    let (url, _server) = serve(Router::new().route("/mcp", post(endpoint)).with_state(Arc::default())).await;
    world.configure(&format!(
        "[agents.default.mcp]\nvariables = ['KEY']\n\
         servers.web = {{ url = '{url}/mcp', headers = {{ Authorization = 'Bearer ${{KEY}}' }} }}\n\
         servers.keyless = {{ url = '{url}/mcp?secret' }}"
    ));
    let mut command = world.serve("host-a");
    command.env("KEY", "key");
    let daemon = Daemon::start(command, world.dir()).await;

    let execution = run(&daemon, json!({})).await;

    insta::assert_snapshot!([results(&world), notices(&daemon, &execution).await].concat().join("\n-----\n"));
}

#[tokio::test]
async fn an_endpoint_that_has_no_handshake_is_discovered() {
    let endpoint = async |Json(request): Json<Value>| {
        let mut result = match text(&request["method"]) {
            "server/discover" => json!({"capabilities": {"tools": {}}, "supportedVersions": ["2026-07-28"]}),
            "tools/list" => json!({"tools": [{"name": "sum", "inputSchema": {"type": "object"}}]}),
            "tools/call" => json!({"content": [], "structuredContent": {"sum": 5}}),
            _ => return StatusCode::BAD_REQUEST.into_response(),
        };
        (result["resultType"], result["ttlMs"], result["cacheScope"]) =
            ("complete".into(), 0.into(), "private".into());
        Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})).into_response()
    };
    let (url, _server) = serve(Router::new().route("/", post(endpoint))).await;
    let world = World::scripted(vec![Answer::call("mcp__new__sum", json!({})), Answer::text("Done.")]).await;
    let daemon = world.configure(&format!("mcp.servers.new.url = '{url}'")).daemon().await;

    run(&daemon, json!({})).await;

    assert_eq!(results(&world), [r#"{"sum":5}"#]);
}
