//! Who gets in, and what another site can make a browser do.

use reqwest::Method;

use super::*;

#[tokio::test]
async fn a_token_or_a_link_signs_in_until_the_person_signs_out_or_the_token_is_revoked() {
    let world = World::scripted(vec![]).await;
    let daemon = world.daemon().await;
    let browser = Browser::start(&daemon).await;

    for width in WIDTHS {
        browser.resize(width).await;
        browser.open("/overview").await;
        browser.fill("[name=token]", "a guess").await;
        browser.press("Sign in").await;
        browser.shows("[role=alert]", "The token is unknown or was revoked.").await;
        browser.assert_sound().await;
        browser.photograph(&format!("sign-in-{width}")).await;
        browser.fill("[name=token]", &format!("{ADMIN_TOKEN}\n")).await;
        browser.shows("h1", "Overview").await;
        assert_eq!(browser.run("return document.cookie").await, "");
        browser.press("Sign out").await;
        browser.shows("h1", "Sign in").await;
        browser.open("/tasks").await;
        assert_eq!(browser.path().await, "/sign-in");
    }

    let issued = daemon.api.post("/v1/tokens", json!({"name": "night", "role": "viewer"})).await.ok();
    let mut open = longhaul(world.dir());
    open.arg("open").env("LONGHAUL_URL", &daemon.url).env("LONGHAUL_TOKEN", text(&issued["token"]));
    let printed = String::from_utf8(open.output().unwrap().stdout).unwrap();
    let link = printed.trim().strip_prefix(&daemon.url).unwrap();
    browser.open(link).await;
    browser.shows(".account", "night").await;
    browser.open(link).await;
    browser.shows("[role=alert]", "This link has been used").await;

    browser.open("/").await;
    Api::send(daemon.api.request(Method::DELETE, &format!("/v1/tokens/{}", id(&issued)))).await.ok();
    browser.shows("#connection", "You are signed out.").await;
}

#[tokio::test]
async fn the_cookie_alone_changes_nothing_and_opens_no_other_door() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api.file(json!({"goal": "Stay", "start": false})).await;
    let visitor = api.visitor().await;
    let forger = Visitor { key: "a guess".to_owned(), ..visitor.clone() };
    let cancel = format!("/tasks/{}/cancel", id(&task));

    assert_eq!(Api::send(forger.request(Method::POST, &cancel)).await.status, 401);
    assert_eq!(Api::send(visitor.request(Method::POST, &format!("/v1{cancel}"))).await.status, 401);
    let form = api.request(Method::POST, "/sign-in").body(format!("token={ADMIN_TOKEN}"));
    assert_eq!(Api::send(form).await.status, 403);
    assert_eq!(api.task(&task).await["status"], "PLANNED");

    let page = visitor.request(Method::GET, "/").send().await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none'; script-src 'self';") && !policy.contains("unsafe"),
        "{policy}"
    );
    Api::send(visitor.request(Method::POST, &cancel)).await.ok();
    assert_eq!(api.task(&task).await["status"], "CANCELLED");
}

#[tokio::test]
async fn whoever_may_not_read_a_session_cannot_follow_its_replies_either() {
    let world = World::scripted(vec![Answer::text("Between us.")]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let execution = api.post("/v1/executions", json!({"input": "Hello", "auto_resume": false})).await.ok();
    let paths = [format!("/executions/{}", id(&execution)), format!("/live?execution={}", id(&execution))];

    for (role, status) in [("reviewer", 200_u16), ("viewer", 403), ("worker", 403)] {
        let visitor = api.with_role(role, None).await.visitor().await;
        for path in &paths {
            let answer = visitor.request(Method::GET, path).send().await.unwrap();
            assert_eq!(answer.status().as_u16(), status, "{role} at {path}");
        }
    }
}
