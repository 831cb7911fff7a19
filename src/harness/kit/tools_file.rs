//! `tools.json` and `.mcp.json`: MCP servers, and rules for which tools are offered.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, value::RawValue};

use super::tool_names::translate;
use crate::{
    domain::{Flaw, file_text, line_after},
    harness::rules::{ToolPattern, ToolRules},
    tool::mcp::ServerSpec,
};

/// With those that editors add.
const KEYS: [&str; 6] = ["mcpServers", "servers", "allow", "deny", "$schema", "inputs"];
/// Finding each entry's line takes time in the square of the length.
const MAX_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct ToolsFile {
    /// By name, each with its line.
    pub(super) servers: Vec<(String, usize, ServerSpec)>,
    pub(super) rules: ToolRules,
    /// Of the entries that were left out. One broken entry must not take the `deny` list with it.
    pub(super) flaws: Vec<Flaw>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with `mcpServers`, `allow` or `deny`")]
struct Fields<'a> {
    #[serde(borrow, rename = "mcpServers", alias = "servers")]
    servers: Option<BTreeMap<String, &'a RawValue>>,
    #[serde(borrow)]
    allow: Option<Vec<&'a RawValue>>,
    #[serde(borrow)]
    deny: Option<Vec<&'a RawValue>>,
}

impl ToolsFile {
    pub(super) fn parse(text: &str) -> Result<Self, Flaw> {
        let mut file = Self::default();
        // Many programs have a `tools.json`, and a list is certainly not ours.
        if text.trim().is_empty() || text.trim_start().starts_with('[') {
            return Ok(file);
        }
        if text.len() > MAX_BYTES {
            return Err(Flaw::at(1, format!("the file is longer than {MAX_BYTES} bytes")));
        }
        let fields: Fields =
            serde_json::from_str(text).map_err(|error| Flaw::at(error.line(), cause(&error)))?;
        let line_of =
            |part: &RawValue| line_after(&text[..part.get().as_ptr().addr() - text.as_ptr().addr()]);
        // A misspelt `deny` would otherwise deny nothing, in silence.
        let all: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap_or_default();
        for (key, value) in all.iter().filter(|(key, _)| !KEYS.contains(&key.as_str())) {
            let message = format!("{key:?} is none of `mcpServers`, `allow` and `deny`");
            file.flaws.push(Flaw::at(line_of(value), message));
        }
        for (name, entry) in fields.servers.unwrap_or_default() {
            match server(entry) {
                Ok(spec) => file.servers.extend(spec.map(|spec| (name, line_of(entry), spec))),
                Err(fault) => {
                    file.flaws.push(Flaw::at(line_of(entry), format!("the MCP server {name} {fault}")))
                }
            }
        }
        let mut patterns = |entries: Vec<&RawValue>| {
            let mut patterns = Vec::new();
            for entry in entries {
                let name = serde_json::from_str::<String>(entry.get()).map_err(|error| cause(&error));
                let parsed: Result<Vec<_>, _> =
                    name.and_then(|name| translate(&[name]).into_iter().map(ToolPattern::try_from).collect());
                match parsed {
                    Ok(parsed) => patterns.extend(parsed),
                    Err(fault) => file.flaws.push(Flaw::at(line_of(entry), fault)),
                }
            }
            patterns
        };
        // Templates come with an empty list, which is not meant to take every tool away.
        let allow = fields.allow.filter(|allow| !allow.is_empty()).map(&mut patterns);
        file.rules = ToolRules { allow, deny: patterns(fields.deny.unwrap_or_default()) };
        file.flaws.sort_by_key(|flaw| flaw.line);
        Ok(file)
    }

    /// For a file that cannot be parsed. One that has neither word was only ever meant to declare servers.
    pub(super) fn may_have_lists(bytes: &[u8]) -> bool {
        let Ok(text) = file_text(bytes) else { return true };
        text.to_lowercase().split(|c: char| !c.is_alphanumeric()).any(|word| matches!(word, "allow" | "deny"))
    }
}

/// None if it is switched off.
fn server(entry: &RawValue) -> Result<Option<ServerSpec>, String> {
    let mut fields: Map<String, Value> =
        serde_json::from_str(entry.get()).map_err(|_| "must be an object")?;
    let is = |name: &str, value: Value| fields.get(name) == Some(&value);
    if is("disabled", true.into()) || is("enabled", false.into()) {
        return Ok(None);
    }
    if is("type", "sse".into()) || is("type", "ws".into()) {
        return Err("needs a transport other than stdio and streamable HTTP".to_owned());
    }
    fields.retain(|name, value| ServerSpec::FILE_FIELDS.contains(&&**name) && !value.is_null());
    let spec: ServerSpec = serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| format!("has a wrong {error}"))?;
    spec.check()?;
    Ok(Some(spec))
}

fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let text = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
    if error.is_data() { text.to_owned() } else { format!("this is not valid JSON: {text}") }
}
