//! Every page, with a night's work on it and with markup in all of its texts.

use super::*;

const MARKUP: &str = "<img src=x onerror=\"window.ran=1\"><script>window.ran=1</script><b class=planted>bold</b> \
                      [link](javascript:window.ran=1) ![image](http://127.0.0.1:1/x.png)";

fn pages_of(task: &Value) -> Vec<(&'static str, String)> {
    let path = format!("/tasks/{}", id(task));
    vec![
        ("inbox", "/".to_owned()),
        ("decisions", "/decisions".to_owned()),
        ("skills", "/skills".to_owned()),
        ("tasks", "/tasks".to_owned()),
        ("transcript", format!("{path}/transcript")),
        ("knowledge", format!("{path}/knowledge")),
        ("task", path),
        ("review", format!("/reviews/{}", text(&task["submission_id"]))),
    ]
}

fn learn(statement: &str, title: &str, why: &str) -> Answer {
    Answer::call("harness_fact_record", json!({"statement": statement}))
        .and_call(
            "harness_decision_propose",
            json!({"title": title, "choice": title, "rationale": why, "alternatives": [statement]}),
        )
        .and_call("harness_evidence_record", json!({"summary": statement}))
        .and_call("skill_propose", json!({"name": "rounding", "description": title, "instructions": why}))
}

#[tokio::test]
async fn markup_from_agents_tools_and_repositories_stays_text() {
    let print = format!("echo {}", shlex::try_quote(MARKUP).unwrap());
    let world = World::scripted(vec![
        Answer::text(MARKUP)
            .and_call("shell", json!({"command": format!("{print} | tee '<b class=planted>.txt'")})),
        learn(MARKUP, MARKUP, MARKUP),
        Answer::call(
            "harness_submission_request",
            json!({"summary": MARKUP, "known_gaps": [MARKUP], "risks": [MARKUP]}),
        ),
    ])
    .await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let new = json!({"goal": MARKUP, "project": "<b class=planted>", "repo": repo.json(), "checks": [{"name": MARKUP, "run": print}]});
    let task = daemon.api.task_reaches(&daemon.api.file(new).await, "awaiting_review").await;
    let browser = Browser::signed_in(&daemon).await;

    for width in WIDTHS {
        browser.resize(width).await;
        for (name, path) in pages_of(&task) {
            browser.open(&path).await;
            browser.run("for (const fold of document.querySelectorAll('details')) fold.open = true").await;
            browser.shows(if name == "transcript" { ".result" } else { "main" }, "<img src=x onerror=").await;
            let planted = "return [window.ran ?? 0, document.querySelectorAll('.planted, main img, main script, [href^=javascript]').length]";
            assert_eq!(browser.run(planted).await, json!([0, 0]), "on {name}");
            browser.assert_sound().await;
        }
    }
}

#[tokio::test]
async fn no_page_lets_a_character_hide_in_a_command_that_awaits_approval() {
    let world = World::scripted(vec![shell("echo \u{202e}olleh")]).await;
    let Daemon { api, .. } = &world.configure(ASK_FOR_SHELL).daemon().await;
    let task = api.task_reaches(&api.file(json!({"goal": "Greet"})).await, "WAITING").await;
    api.stream("/v1/events", None)
        .await
        .through(|event| event.name == "task_changed" && event.data["status"] == "WAITING")
        .await;
    let (visitor, summary) = (api.visitor().await, format!("/tasks/{}", id(&task)));
    let execution = format!("/executions/{}", text(&task["execution_id"]));

    for path in ["/".to_owned(), "/tasks".to_owned(), format!("{summary}/transcript"), summary, execution] {
        let page = Api::send(visitor.request(reqwest::Method::GET, &path)).await.ok();
        assert!(text(&page).contains("echo ‹U+202E›olleh") && !text(&page).contains('\u{202e}'), "on {path}");
    }
}

const BEFORE: &str = "def total(lines, rate):\n    \"\"\"The invoice's total, in cents.\"\"\"\n    \
                      return sum(round(line.net * (1 + rate)) for line in lines)\n";

/// A model for a night in which each kind of need comes up.
fn night(seen: &Seen) -> Answer {
    let edit = json!({
        "path": "billing/invoice.py",
        "old_string": "    return sum(round(line.net * (1 + rate)) for line in lines)",
        "new_string": "    net = sum(line.net for line in lines)\n    return net + round(net * rate)",
    });
    let parts = json!([{"goal": "Add a test for three lines", "title": "Add a test"}, {"goal": "Check the credit notes", "depends_on": ["Add a test"]}]);
    let submission = json!({
        "summary": "Tax is now rounded **once per invoice**, so totals match the bank's to the cent.",
        "known_gaps": ["Invoices already sent keep their totals."],
        "risks": ["`export.py` rounds by itself."],
    });
    let script = match seen.user_texts[0].split(' ').next().unwrap() {
        "Invoice" => vec![
            Answer::text("I will look at how the total is made.")
                .and_call("read_file", json!({"path": "billing/invoice.py"})),
            Answer::text("Each line is rounded, so the errors add up.").and_call("edit_file", edit),
            learn(
                "Tax was rounded on each line.",
                "Round once per invoice",
                "The bank's statement does the same.",
            ),
            Answer::call("harness_task_manage", json!({"action": "split", "subtasks": parts})),
            Answer::call("harness_wait", json!({"tasks": []})),
            Answer::call("harness_submission_request", submission),
        ],
        "Add" => vec![write(
            "tests/test_invoice.py",
            "def test_tax_is_rounded_once():\n    assert total([Line(33)] * 3, 0.19) == 118\n",
        )],
        "Drop" => vec![shell("psql \"$STAGING\" -c 'drop table legacy_orders'")],
        "Translate" => vec![Answer::call(
            "harness_wait",
            json!({"question": "Should the German texts say *du* or *Sie*?"}),
        )],
        "Upgrade" => vec![Answer::error(404, "The model does not exist")],
        "Speed" => vec![Answer::call("list_files", json!({})); 2],
        _ => vec![],
    };
    script.get(seen.turn).cloned().unwrap_or_else(|| Answer::text("Done.")).usage(9000, 400)
}

#[tokio::test]
async fn every_page_fits_a_phone_and_a_laptop_and_names_its_controls() {
    let world = World::new(FakeProvider::start(night)).await;
    world.configure_model("price = { input = 3, output = 15 }", ASK_FOR_SHELL);
    let (repo, daemon) = (world.repo(&[("billing/invoice.py", BEFORE)]), world.daemon().await);
    let api = &daemon.api;
    let checks = json!([{"name": "tests", "run": "grep -c def tests/*.py"}, {"name": "whitespace", "run": "! grep -rn ' $' billing"}]);
    let new = json!({"goal": "Invoice totals are a cent off", "project": "shop", "repo": repo.json(), "checks": checks, "budget": {"usd": 2}});
    let task = api.task_reaches(&api.file(new).await, "awaiting_review").await;
    let others = [
        (json!({"goal": "Drop the legacy orders table", "project": "shop"}), "WAITING"),
        (json!({"goal": "Translate the checkout", "project": "site"}), "WAITING"),
        (json!({"goal": "Speed up the search", "project": "site", "budget": {"steps": 1}}), "WAITING"),
        (json!({"goal": "Upgrade the mailer", "project": "shop"}), "BLOCKED"),
        (json!({"goal": "Release 2.4", "project": "shop", "depends_on": [id(&task)]}), "PLANNED"),
    ];
    for (new, state) in others {
        api.task_reaches(&api.file(new).await, state).await;
    }
    let browser = Browser::signed_in(&daemon).await;
    assert_eq!(
        browser.texts(".card header .pill").await.unwrap(),
        ["Review", "Approval", "Question", "Budget", "Blocked"]
    );
    let mut pages = pages_of(&task);
    pages.extend(
        [("new", "/tasks/new"), ("overview", "/overview"), ("missing", "/tasks/none")]
            .map(|(name, path)| (name, path.to_owned())),
    );

    for (width, scheme) in WIDTHS.into_iter().zip(["dark", "light"]) {
        browser.resize(width).await;
        browser.prefer(scheme).await;
        for (name, path) in &pages {
            browser.open(path).await;
            browser.photograph(&format!("{name}-{width}")).await;
            browser.assert_sound().await;
        }
    }

    browser.open("/").await;
    browser.press("Top up").await;
    browser.open("/overview").await;
    browser.shows("#by-model", "$").await;
    browser.shows("#workers", "Alive").await;
    browser.sign_in(&api.with_role("viewer", None).await).await;
    assert_eq!(browser.texts("main form").await.unwrap(), [""; 0]);
}
