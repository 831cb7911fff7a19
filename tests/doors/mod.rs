//! The doors for other agents: claims over HTTP, the CLI and MCP.

mod claims;
mod mcp;

use crate::support::*;

const EXTERNAL: &str = "[agents.outside]\nruntime = 'external'";

fn checks() -> Value {
    json!([{"name": "answer", "run": "grep -qx 42 answer.txt"}])
}

fn head(repo: &Repo) -> String {
    repo.git(&["rev-parse", "HEAD"]).trim().to_owned()
}
