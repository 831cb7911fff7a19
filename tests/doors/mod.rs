//! The doors for other agents: claims over HTTP, the CLI and MCP, and ACP for an editor.

mod claims;
mod editor;
mod mcp;
mod sdk;

use crate::support::*;

const EXTERNAL: &str = "[agents.outside]\nruntime = 'external'";

fn checks() -> Value {
    json!([{"name": "answer", "run": "grep -qx 42 answer.txt"}])
}

fn head(repo: &Repo) -> String {
    repo.git(&["rev-parse", "HEAD"]).trim().to_owned()
}

/// What the daemon leaves in its data folder for an outside agent.
fn client_token(world: &World) -> String {
    std::fs::read_to_string(world.path("host-a/client-token")).unwrap().trim().to_owned()
}
