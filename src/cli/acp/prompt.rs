//! Reads an editor's prompt: one of our commands, or a message with the files that it mentions.

use std::path::Path;

use agent_client_protocol::v1::schema::{AvailableCommand, ContentBlock, EmbeddedResourceResource};
use url::Url;

use super::folder::fenced;
use crate::domain::Refusal;

pub(super) enum Wish {
    Diff,
    Apply { is_whole: bool },
    Message(String),
}

pub(super) fn commands() -> Vec<AvailableCommand> {
    vec![
        AvailableCommand::new("diff", "Show the agent's changes that your folder does not have yet"),
        AvailableCommand::new("apply", "Bring those changes into your folder"),
        AvailableCommand::new(
            "apply-all",
            "Bring in all of the agent's changes again, after you have discarded them",
        ),
    ]
}

/// The agent has its own copy of `root`, so paths are given from there.
pub(super) fn read(blocks: &[ContentBlock], root: &Path) -> Result<Wish, Refusal> {
    let name = |uri: &str| {
        let path = Url::parse(uri).ok().and_then(|url| Some((url.to_file_path().ok()?, url)));
        let Some((path, url)) = path else { return uri.to_owned() };
        let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
        format!("{}{lines}", path.strip_prefix(root).unwrap_or(&path).display())
    };
    let unreadable = || Refusal::invalid("prompt", "may hold only text, links and text files");
    let (mut text, mut attached) = (String::new(), String::new());
    for block in blocks {
        match block {
            ContentBlock::Text(block) => text += &block.text,
            ContentBlock::ResourceLink(link) => text += &name(&link.uri),
            ContentBlock::Resource(embedded) => {
                let EmbeddedResourceResource::TextResourceContents(file) = &embedded.resource else {
                    return Err(unreadable());
                };
                text += &name(&file.uri);
                attached +=
                    &format!("\n\n{}, as the editor has it:\n{}", name(&file.uri), fenced("", &file.text));
            }
            _ => return Err(unreadable()),
        }
    }
    Ok(match text.trim() {
        "/diff" => Wish::Diff,
        "/apply" => Wish::Apply { is_whole: false },
        "/apply-all" => Wish::Apply { is_whole: true },
        _ => Wish::Message(text + &attached),
    })
}
