//! The scripted model.

use super::*;

/// The model for `script`, or the error with the file's path as `FILE`.
fn load(script: &str) -> Result<Arc<dyn Model>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, script).unwrap();
    let path = file.path().display().to_string();
    let settings = parse(&format!("provider = 'scripted'\nmodel = 'play'\nscript = '{path}'")).unwrap();
    connect(&settings).map_err(|error| error.to_string().replace(&path, "FILE"))
}

#[tokio::test]
async fn a_script_goes_on_from_the_history_after_a_restart_and_says_when_it_has_ended() {
    let script = "\u{feff}[[replies]]\ncalls = [{ name = 'shell', arguments = { command = 'ls' } }, { name = 'stop' }]\n\
                  [[replies]]\ntext = '''\nAll done.\nBye.'''\n"
        .replace('\n', "\r\n");
    let first = ask(&load(&script).unwrap(), &[user("go")]).await.unwrap();
    assert_eq!(calls(&first), [("shell", command("ls")), ("stop", json!({}))]);

    let restarted = load(&script).unwrap();
    let history = [vec![user("go")], step(&first, &["a.txt", "ok"])].concat();
    let heard = Heard::default();
    let second = restarted.reply(&request(&history), &heard).await.unwrap();
    let expected = Reply {
        parts: vec![Part::Text { text: "All done.\nBye.".into(), native: None }],
        origin: Origin { provider: "scripted".into(), model: "play".into() },
        finish: Finish::Stop,
        usage: TokenUsage { input: 33, output: 4, cached: 0, estimated: true, nano_usd: None },
    };
    assert_eq!((&second, heard.text.lock().as_str()), (&expected, "All done.\nBye."));

    let error = ask(&restarted, &[history, step(&second, &[])].concat()).await.unwrap_err();
    let ModelError::Refused(message) = error else { panic!("{error:?}") };
    assert!(message.ends_with("has ended: reply 3 was asked for and it has 2"), "{message}");
}

#[test]
fn a_fault_in_a_script_names_its_file_and_line() {
    for (rest, expected) in [
        ("txet = 'b'", "FILE, line 4: unknown field `txet`, expected `text` or `calls`"),
        ("text = 'b", "FILE, line 4: invalid literal string, expected `'`"),
        ("calls = [{ arguments = {} }]", "FILE, line 4: missing field `name`"),
        ("calls = [{ name = '' }]", "FILE, line 3: a call of this reply has an empty `name`"),
        ("", "FILE, line 3: a reply needs `text` or `calls`"),
    ] {
        let script = format!("\u{feff}[[replies]]\r\ntext = 'é'\r\n[[replies]]\r\n{rest}\r\n");
        assert_eq!(load(&script).err().unwrap(), expected);
    }
}

#[test]
fn a_missing_script_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("gone.toml").display().to_string();
    let error =
        connect(&parse(&format!("provider = 'scripted'\nmodel = 'demo'\nscript = '{path}'")).unwrap());
    assert!(error.err().unwrap().to_string().starts_with(&format!("cannot read the script {path}: ")));
}

#[tokio::test]
async fn the_demo_needs_no_file_and_no_key() {
    let demo = connect(&ModelSettings::from_shorthand("scripted:demo").unwrap()).unwrap();
    let origin = ask(&demo, &[user("go")]).await.unwrap().origin;
    assert_eq!(origin, Origin { provider: "scripted".into(), model: "demo".into() });
}
