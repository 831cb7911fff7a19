//! Every route, console action and MCP tool, against every role, another project's token and no token.

mod bodies;
mod scene;

use std::{collections::BTreeSet, fs};

use reqwest::{Method, RequestBuilder};

use self::scene::{SECRET, Scene};
use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Row {
    who: String,
    /// A method of the API, or `MCP`, or the console's `PAGE` or `FORM`.
    door: String,
    target: String,
    body: String,
}

fn table() -> Vec<Row> {
    let table = fs::read_to_string(format!("{ROOT}/tests/access/table.txt")).unwrap();
    let rows = table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let mut words = line.splitn(4, ' ');
        let mut next = || words.next().unwrap_or_default().to_owned();
        Row { who: next(), door: next(), target: next(), body: next() }
    });
    rows.collect()
}

fn mcp(api: &Api, method: &str, params: Value) -> RequestBuilder {
    let request = api.request(Method::POST, "/mcp").header("accept", "application/json, text/event-stream");
    request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

/// Whether the request got through, if that is clear, and the answer. A record's state may stop one that did.
async fn attempt(scene: &Scene, row: &Row, visitor: &Visitor) -> (Option<bool>, String) {
    let (target, body) = (scene.fill(&row.target), scene.fill(&row.body));
    let request = match row.door.as_str() {
        "MCP" => {
            let arguments: Value = body.parse().unwrap();
            mcp(&visitor.api, "tools/call", json!({"name": target, "arguments": arguments}))
        }
        "PAGE" => visitor.request(Method::GET, &target),
        "FORM" => visitor.request(Method::POST, &target).body(body),
        method => visitor.api.request(method.parse().unwrap(), &target).body(body),
    };
    let response = request.send().await.unwrap();
    let (status, is_sent_away) =
        (response.status().as_u16(), response.url().path() == "/sign-in" && target != "/sign-in");
    let is_stream = response.headers().get("content-type").is_some_and(|kind| kind == "text/event-stream");
    let said = if is_stream { String::new() } else { response.text().await.unwrap() };
    let has_words = |words: &[&str]| words.iter().any(|words| said.contains(words));
    let is_through = match status {
        404 if has_words(&["no such dependency", "no such bundle"]) => Some(true),
        401 | 403 | 404 => Some(false),
        _ if row.door == "MCP" && has_words(&["\"isError\":true"]) => {
            match has_words(&["may not", "no such"]) {
                true => Some(false),
                false => has_words(&["claim", "cannot"]).then_some(true),
            }
        }
        200..300 | 409 => Some(!is_sent_away),
        _ => None,
    };
    (is_through, format!("{status} {said}"))
}

#[tokio::test]
async fn l7_l15_each_caller_gets_through_where_the_table_says_and_a_refusal_changes_and_shows_nothing() {
    let (scene, table) = (Scene::set().await, table());
    let (daemon, visitors) =
        (scene.daemon("api").await, async |daemon: &Daemon| scene.visitors(daemon).await);
    let mut faults = Vec::new();
    let mut try_all = async |visitors: Vec<Visitor>, is_allowed: bool| {
        for row in &table {
            for (index, visitor) in visitors.iter().enumerate() {
                if (row.who.as_bytes()[index] != b'.') != is_allowed {
                    continue;
                }
                let (is_through, said) = attempt(&scene, row, visitor).await;
                let (who, may_know) = (&"ARSWVGON"[index..=index], index < 6);
                // A role that lacks a right is told so. Only the forge's route knows no roles.
                let is_forbidden = may_know && !is_allowed && row.door != "MCP" && row.who != "........";
                if is_through != Some(is_allowed)
                    || is_forbidden && !said.starts_with("403")
                    || !may_know && (said.contains(SECRET) || scene.is_named_in(&said, &row.target))
                {
                    faults.push(format!("{who} {} {}: {said:.200}", row.door, row.target));
                }
            }
        }
    };

    let (refused, before) = (visitors(&daemon).await, scene.stored().await);
    try_all(refused, false).await;
    let after = scene.stored().await;
    drop(daemon);
    let daemon = scene.daemon("all").await;
    try_all(visitors(&daemon).await, true).await;

    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(before, after);
}

/// `/tasks/{id}/cancel` covers `/tasks/{planned}/cancel`.
fn covers(route: &str, target: &str) -> bool {
    let (route, target): (Vec<_>, Vec<_>) = (route.split('/').collect(), target.split('/').collect());
    route.len() == target.len()
        && route.iter().zip(target).all(|(part, own)| part.starts_with('{') || *part == own)
}

#[tokio::test]
async fn the_table_leaves_out_no_route_and_no_tool() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let mut doors = BTreeSet::new();
    for (path, operations) in api.get("/openapi.json").await.ok()["paths"].as_object().unwrap() {
        doors.extend(
            operations.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())),
        );
    }
    for tool in Api::send(mcp(api, "tools/list", json!({}))).await.ok()["result"]["tools"].as_array().unwrap()
    {
        doors.insert(("MCP".to_owned(), text(&tool["name"]).to_owned()));
    }
    for file in fs::read_dir(format!("{ROOT}/src/console")).unwrap() {
        let source = fs::read_to_string(file.unwrap().path()).unwrap_or_default();
        for (path, rest) in source.split(".route(\"").skip(1).filter_map(|route| route.split_once('"')) {
            let handlers = rest.lines().next().unwrap();
            let served =
                [("get(", "PAGE"), ("post(", "FORM")].into_iter().filter(|(verb, _)| handlers.contains(verb));
            doors.extend(served.map(|(_, door)| (door.to_owned(), path.to_owned())));
        }
    }
    // Every visitor has been through it.
    assert!(doors.remove(&("FORM".to_owned(), "/sign-in".to_owned())));

    let table = table();
    doors.retain(|(door, route)| !table.iter().any(|row| row.door == *door && covers(route, &row.target)));
    assert_eq!(doors, BTreeSet::new());
}
