//! Risk levels and approval policies.

use super::*;

fn policy(settings: Value) -> ApprovalPolicy {
    serde_json::from_value(settings).unwrap()
}

fn risk(command: &str) -> Risk {
    tool(&Fixture::new(SandboxKind::Local), "shell", &ToolSettings::default())
        .risk(&json!({"command": command}))
}

fn asks(policy: &ApprovalPolicy, command: &str) -> Option<String> {
    policy.asks("shell", &json!({"command": command}), risk(command))
}

fn check(policy: &ApprovalPolicy, passing: &[&str], asking: &[&str]) {
    for command in passing {
        assert_eq!(asks(policy, command), None, "{command}");
    }
    for command in asking {
        assert_ne!(asks(policy, command), None, "{command}");
    }
}

#[test]
fn w8_each_part_of_a_compound_command_is_judged() {
    let policy = policy(json!({"mode": "risk", "tools": ["shell"], "allow_commands": ["git *", "head *"]}));
    assert_eq!(asks(&policy, "git log && rm -r x").unwrap(), "`rm -r x` needs approval.");
    let passing = [
        "git log a/b 2>&1 | head",
        "git commit -m 'a; rm -r x $(y)' # && rm x",
        "if git diff >/dev/null; then git add \\\n .; fi",
        "git apply <<'END'\nrm -r $(x)\nEND\ngit status",
    ];
    let asking = [
        "git log; rm x",
        "git log\nrm x",
        "git log & rm x",
        "git log || (rm x)",
        "git log a#b |& rm x",
        r#"git log \"; rm x; \""#,
        r#"git log "\\"; rm x"#,
        "git log > file",
        "git log >& file",
        "git log &>> file",
        "GIT_PAGER=x git log",
        "./git log",
        "gitk",
        "git apply <<-END\n\tEND\nrm x",
    ];
    check(&policy, &passing, &asking);
}

#[test]
fn w8_a_command_that_cannot_be_read_for_sure_asks() {
    let unsure = [
        "git log $(x)",
        "git log \"`x`\"",
        "git diff <(x)",
        "git log ${x:-'}'}",
        "git log 'open",
        "git apply <<END\n$(x)\nEND",
        "eval x",
        "bash -lc x",
        "timeout 5 sh -c x",
        "cat script | sh",
        "env -S 'x y'",
        "$program x",
        "/bin/r? x",
        "{rm,-r,x}",
        "rm $flags x",
        "$'\\x72m' x",
        "((1 << 2))\nrm -r x",
    ];
    for settings in [
        json!({"mode": "risk"}),
        json!({"mode": "risk", "commands": ["curl *"]}),
        json!({"mode": "risk", "tools": ["shell"], "allow_commands": ["*"]}),
    ] {
        check(
            &policy(settings),
            &["echo $HOME ${USER}", "bash test.sh", "[ -e x ] && find . -name '*.rs'"],
            &unsure,
        );
    }
    check(&policy(json!({"mode": "risk", "tools": ["write_file"]})), &unsure, &[]);
}

#[test]
fn a_listed_command_asks_however_it_is_spelled_and_beats_an_allowance() {
    let policy = policy(
        json!({"mode": "risk", "commands": ["git push *", "npm publish"], "allow_commands": ["git *"]}),
    );
    assert_eq!(asks(&policy, "git push").unwrap(), "`git push` matches `git push *`, which needs approval.");
    let asking = ["A=1 /usr/bin/git  'push' x", "git -C repo push", "sudo -u me npm publish", "npm $verb"];
    check(&policy, &["git status", "echo git push", "rm -r x"], &asking);
}

#[test]
fn plainly_destructive_commands_have_that_risk() {
    for command in [
        "rm -fr x",
        "cd a && sudo /bin/rm --recursive b",
        "ls | xargs rm -R",
        "echo $(rm -r x)",
        "git push --force-with-lease",
        "git -C a push origin +main",
        "git reset --hard",
        "git clean -fdx",
        "find . -delete",
        "mkfs.ext4 image",
        "dd if=a of=b",
        "cat image > /dev/sdz",
    ] {
        assert_eq!(risk(command), Risk::Destructive, "{command}");
    }
    for command in
        ["rm --force x", "echo rm -r x", "git push --follow-tags", "git reset HEAD", "grep -r dd ."]
    {
        assert_eq!(risk(command), Risk::High, "{command}");
    }
}

#[test]
fn modes_and_levels_decide_what_asks() {
    let asked = |settings| {
        let policy = policy(settings);
        let write = policy.asks("write_file", &json!({"command": "rm -r x"}), Risk::Low);
        [write, asks(&policy, "ls"), asks(&policy, "ls; rm -r x")].map(|reason| reason.is_some())
    };
    assert_eq!(asked(json!({})), [false, false, false]);
    assert_eq!(asked(json!({"mode": "step", "allow_commands": ["*"]})), [true, true, true]);
    assert_eq!(asked(json!({"mode": "risk"})), [false, false, true]);
    assert_eq!(asked(json!({"mode": "risk", "allow_commands": ["rm -r x"]})), [false, false, false]);
    assert_eq!(asked(json!({"mode": "risk", "levels": ["high"]})), [false, true, true]);
    assert_eq!(asked(json!({"mode": "risk", "tools": ["write_file"]})), [true, false, false]);
}

#[test]
fn a_bad_pattern_is_an_error_at_load() {
    for (pattern, fault) in
        [("git [", "unclosed character class"), (" ", "empty"), ("curl * | sh", "never match")]
    {
        let error = serde_json::from_value::<ApprovalPolicy>(json!({"commands": [pattern]})).unwrap_err();
        assert!(error.to_string().contains(fault), "{error}");
    }
}
