//! Settings, the shorthand, keys and URLs.

use super::*;
use crate::model::endpoint::BaseUrl;

fn environment<'a>(variables: &'a [(&str, &str)]) -> impl Fn(&str) -> Option<String> + 'a {
    |wanted| variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string())
}

fn setup_error(table: &str, variables: &[(&str, &str)]) -> String {
    match parse(table) {
        Ok(settings) => connect_in(&settings, &environment(variables)).err().unwrap().to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn the_shorthand_is_a_table_with_the_defaults() {
    let shorthand = ModelSettings::from_shorthand_in("ollama:qwen3:4b", &environment(&[])).unwrap();
    let table = "provider = 'ollama'\nmodel = 'qwen3:4b'";
    let defaults =
        "timeout = '5m'\nidle_timeout = '3m'\nattempts = 3\nbackoff_min = '2s'\nbackoff_max = '30s'";
    assert_eq!(shorthand, parse(table).unwrap());
    assert_eq!(shorthand, parse(&format!("{table}\n{defaults}")).unwrap());
}

#[test]
fn the_shorthand_names_no_file_and_no_other_path_on_the_server() {
    for (text, expected) in [
        ("gpt-5", "`gpt-5` is not PROVIDER:MODEL; the providers are openai, openai-responses, anthropic,"),
        ("acme:m", "`acme:m` is not PROVIDER:MODEL"),
        ("openai:", "model must not be empty"),
        ("scripted:./script.toml", "model must be `demo`"),
        ("gemini:../files?x=", "model must hold only letters"),
    ] {
        let error = ModelSettings::from_shorthand_in(text, &environment(&[])).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[tokio::test]
async fn the_shorthand_takes_the_usual_url_and_the_usual_key_if_there_is_one() {
    let server = FakeProvider::start(|_| Answer::text("ok"));
    let url = server.base_url();
    for (key, header) in [("sk-usual\n", Some("Bearer sk-usual")), ("", None)] {
        let variables = [("OPENAI_BASE_URL", url.as_str()), ("OPENAI_API_KEY", key)];
        let settings = ModelSettings::from_shorthand_in("openai:m", &environment(&variables)).unwrap();
        ask(&connect_in(&settings, &environment(&variables)).unwrap(), &[user("go")]).await.unwrap();
        let seen = server.requests().pop().unwrap();
        assert_eq!(seen.headers.get("authorization").map(|value| value.to_str().unwrap()), header);
    }
}

#[tokio::test]
async fn the_usual_key_does_not_go_to_a_base_url_in_the_settings() {
    let server = FakeProvider::start(|_| Answer::text("ok"));
    for provider in PROVIDERS {
        let settings = ModelSettings { api_key_env: None, ..settings_for(provider, &server) };
        ask(&connect_in(&settings, &|_| Some(KEY.into())).unwrap(), &[user("go")]).await.unwrap();
        let seen = server.requests().pop().unwrap();
        assert!(!format!("{:?} {}", seen.headers, seen.uri).contains(KEY), "{provider}");
    }
}

#[test]
fn a_missing_key_is_named_by_its_variable() {
    let missing =
        |variable| format!("the anthropic provider needs an API key in the environment variable {variable}");
    let table = "provider = 'anthropic'\nmodel = 'm'";
    assert_eq!(setup_error(table, &[("ANTHROPIC_API_KEY", " ")]), missing("ANTHROPIC_API_KEY"));
    assert_eq!(setup_error(&format!("{table}\napi_key_env = 'MINE'"), &[]), missing("MINE"));
}

#[test]
fn a_bad_setting_is_named_and_no_secret_is_repeated() {
    for (line, name) in [
        ("temprature = 1", "temprature"),
        ("temperature = -1", "temperature"),
        ("attempts = 0", "attempts"),
        ("timeout = '0s'", "timeout"),
        ("idle_timeout = 'soon'", "idle_timeout"),
        ("script = 'a.toml'", "script"),
        ("base_url = 'localhost:8080'", "base_url"),
        ("base_url = 'http://me:sk-secret@localhost'", "base_url"),
        ("base_url = 'http://localhost?key=sk-secret'", "base_url"),
        ("api_key_env = 'sk-secret'", "api_key_env"),
        ("api_key_env = 'SPACED'", "SPACED"),
    ] {
        let error =
            setup_error(&format!("provider = 'ollama'\nmodel = 'm'\n{line}"), &[("SPACED", "a sk-secret")]);
        assert!(error.contains(name) && !error.contains("sk-secret"), "{line}: {error}");
    }
}

#[tokio::test]
async fn settings_reach_the_request() {
    let server = FakeProvider::start(|_| Answer::text("ok"));
    let url = server.base_url();
    for (provider, place, expected) in [
        ("openai", "/temperature", json!(0.0)),
        ("openai", "/max_tokens", json!(50)),
        ("anthropic", "/system/0/cache_control", json!({ "type": "ephemeral" })),
        ("ollama", "/options", json!({ "temperature": 0.0, "num_predict": 50, "num_ctx": 9000 })),
    ] {
        let rest = "model = 'm'\ntemperature = 0\nmax_output_tokens = 50\ncontext_window = 9000";
        let settings = parse(&format!("provider = '{provider}'\nbase_url = '{url}'\n{rest}")).unwrap();
        ask(&model_with(&settings), &[user("go")]).await.unwrap();
        assert_eq!(server.requests().pop().unwrap().body.pointer(place), Some(&expected), "{provider}");
    }
}

#[tokio::test]
async fn a_base_url_works_with_or_without_its_version_and_last_slash() {
    let server = FakeProvider::start(|_| Answer::text("ok"));
    for provider in PROVIDERS {
        for ending in ["", "/", "/v1", "/v1/"] {
            let base_url = Some(server.base_url().replace("/v1", ending).try_into().unwrap());
            let model = model_with(&ModelSettings { base_url, ..settings_for(provider, &server) });
            assert_eq!(ask(&model, &[user("go")]).await.unwrap().text(), "ok", "{provider} {ending}");
        }
    }
}

#[test]
fn a_path_in_a_base_url_is_kept() {
    let root = |url: &str, provider| BaseUrl::try_from(url.to_owned()).unwrap().root(provider);
    assert_eq!(root("http://host/api/v4/", Provider::Openai), "http://host/api/v4");
    assert_eq!(root("http://host/chat/completions", Provider::Openai), "http://host");
    assert_eq!(root("http://host/anthropic/v1", Provider::Anthropic), "http://host/anthropic");
    assert_eq!(root("http://api", Provider::Ollama), "http://api");
}

#[test]
fn ollama_host_may_leave_out_the_scheme_the_host_or_the_port() {
    for (host, expected) in [
        ("box", "http://box:11434"),
        ("box:80/ollama", "http://box/ollama"),
        (":8000", "http://127.0.0.1:8000"),
        ("[::1]", "http://[::1]:11434"),
        ("https://box", "https://box"),
    ] {
        let settings = ModelSettings::from_shorthand_in("ollama:m", &environment(&[("OLLAMA_HOST", host)]));
        assert_eq!(settings.unwrap().base_url.unwrap().root(Provider::Ollama), expected);
    }
}
