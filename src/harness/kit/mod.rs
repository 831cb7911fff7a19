//! What an agent brings to its work: instructions, reference text, skills, subagents, MCP servers and rules for
//! tools, from the files of several layers.
//!
//! They are read when an execution starts, and journalled. All else works from the journal, so every slice sends
//! the same prefix, whatever happens to the files or the servers meanwhile.

mod cache;
mod knowledge;
mod layer;
mod library;
mod prompt;
mod servers;
mod settings;
mod subagent_file;
mod tool_names;
mod tools_file;
mod tree;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};

pub(super) use self::{
    knowledge::KNOWLEDGE_READ,
    layer::{MAX_DEPTH, Place, folder_of},
};
use self::{
    knowledge::{Documents, ReadKnowledge},
    layer::Layer,
    servers::{Catalog, Servers},
};
pub(crate) use self::{
    library::{Checkout, KitStore, Library},
    settings::{FileSettings, McpSettings},
};
use super::{
    Layers, Middleware,
    rules::FileRules,
    skills::{Card, SKILL_LOAD, SkillSettings},
};
use crate::{
    domain::{Conversation, Entry, Message, Reply, SubagentSpec, text::head_and_tail},
    model::Request,
    runtime::{Halt, Outcome, Slice},
    tool::Tool,
};

// The journal's contexts. The first marks an execution whose files were read, and holds their warnings.
const READ: &str = "workspace_files";
const INSTRUCTIONS: &str = "instructions";
const REFERENCE: &str = "reference";
const DOCUMENTS: &str = "documents";
const SUBAGENTS: &str = "subagent_files";
const MCP: &str = "mcp_tools";
pub(super) const SKILLS: &str = "skills";
pub(super) const RULES: &str = "tool_rules";

/// The kinds of subagent that the execution's files describe, by name.
pub(super) fn subagents(conversation: &Conversation) -> Vec<SubagentSpec> {
    conversation.context(SUBAGENTS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub(super) fn stored<T: DeserializeOwned + Default>(slice: &Slice<'_>, name: &str) -> Result<T, Halt> {
    let Some(text) = slice.journal.conversation().context(name).cloned() else { return Ok(T::default()) };
    serde_json::from_str(&text)
        .map_err(|error| Halt::Fault(format!("the journal's {name} cannot be read: {error}")))
}

fn to_store<T: Serialize + Default + PartialEq>(value: &T) -> String {
    if *value == T::default() { String::new() } else { serde_json::to_string(value).unwrap_or_default() }
}

pub(super) struct Kit {
    pub(super) library: Arc<Library>,
    pub(super) skills: SkillSettings,
    /// The most that the instructions may take of a request, and the most that the reference text may.
    pub(super) most_bytes: usize,
}

#[async_trait]
impl Middleware for Kit {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let (slice, library) = (inner.slice, &self.library);
        let servers = Servers::new(library, slice);
        // It may bring the input, and the files of the tasks that this one depends on.
        slice.journal.take_mail().await?;
        if is_unread(slice) {
            // Boxed, as most slices never get here and would carry its state.
            Box::pin(self.read(slice, &servers)).await?;
        }
        let documents: Documents = stored(slice, DOCUMENTS)?;
        let mut tools: Vec<Arc<dyn Tool>> = servers.into_tools(stored(slice, MCP)?);
        if !documents.is_empty() {
            tools.push(Arc::new(ReadKnowledge { library, slice, documents }));
        }
        if tools.is_empty() { inner.call().await } else { inner.call_with(tools).await }
    }

    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        let mut prompt = inner.system_prompt().await?;
        if let Some(instructions) = inner.slice.journal.conversation().context(INSTRUCTIONS) {
            prompt.extend(["\n\n", instructions]);
        }
        Ok(prompt)
    }

    async fn model(&self, mut request: Request, inner: Layers<'_>) -> Result<Reply, Halt> {
        request.preamble.extend(inner.slice.journal.conversation().context(REFERENCE).cloned());
        inner.model(request).await
    }
}

/// An execution that found nothing left no mark. It looks again only when it has just been told something.
fn is_unread(slice: &Slice<'_>) -> bool {
    let conversation = slice.journal.conversation();
    conversation.context_of(READ, slice.session.execution).is_none()
        && (conversation.context(READ).is_some()
            || matches!(conversation.messages().last(), Some(Message::User(_))))
}

impl Kit {
    async fn read(&self, slice: &Slice<'_>, servers: &Servers) -> Result<(), Halt> {
        let layers = self.layers(slice).await?;
        let mut warnings: Vec<_> = layers.iter().flat_map(|(_, layer)| layer.warnings.clone()).collect();
        let catalog = servers.list(&layers, slice.contract, &mut warnings).await?;
        let outside = layers.iter().filter(|(place, _)| *place != Place::Repository);
        let documents =
            outside.flat_map(|(place, layer)| layer.documents.iter().map(|path| (path.clone(), *place)));
        let documents: Documents = documents.collect();
        let skills = self.skills(slice, &layers).await?;
        let mut fit = |what: &str, text: String| {
            if text.len() > self.most_bytes {
                warnings.push(format!("{what} would take {} bytes of each request, and are cut to {} to suit the model's window.", text.len(), self.most_bytes));
            }
            head_and_tail(&text, self.most_bytes).into_owned()
        };
        let contexts = [
            (INSTRUCTIONS, fit("The instructions in AGENTS.md or CLAUDE.md", prompt::instructions(&layers))),
            (REFERENCE, fit("MEMORY.md and KNOWLEDGE.md", prompt::reference(&layers, &documents))),
            (DOCUMENTS, to_store(&documents)),
            (SKILLS, to_store(&skills)),
            (SUBAGENTS, to_store(&subagent_specs(slice, &layers, &catalog))),
            (RULES, to_store(&rules(&layers, &catalog))),
            (MCP, to_store(&catalog)),
        ];
        let entries = changes(slice, contexts, warnings)?;
        if entries.is_empty() { Ok(()) } else { slice.journal.append(entries).await }
    }

    /// Lowest first.
    async fn layers(&self, slice: &Slice<'_>) -> Result<Vec<(Place, Arc<Layer>)>, Halt> {
        let (library, mut layers) = (&self.library, Vec::new());
        for place in library.places() {
            if place != Place::Repository {
                layers.push((place, library.layer(place, &slice.session.user).await?));
            } else if let Some(tree) = library.tree(place, slice).await {
                layers.push((place, Arc::new(library.read(&*tree, place, String::new()).await?)));
            }
        }
        Ok(layers)
    }

    /// By name. The stored ones stand above the sources and below the agent's folder.
    async fn skills(&self, slice: &Slice<'_>, layers: &[(Place, Arc<Layer>)]) -> Result<Vec<Card>, Halt> {
        if !self.skills.enabled {
            return Ok(Vec::new());
        }
        let stored = match self.skills.stored {
            true => self.library.stored_skills(slice.session.project).await?,
            false => Arc::default(),
        };
        let (below, above) =
            layers.split_at(layers.partition_point(|(place, _)| matches!(place, Place::Source(_))));
        let of = |(_, layer): &(Place, Arc<Layer>)| layer.skills.clone();
        let cards = below.iter().flat_map(of).chain(stored.iter().cloned()).chain(above.iter().flat_map(of));
        Ok(cards.map(|card| (card.name.clone(), card)).collect::<BTreeMap<_, _>>().into_values().collect())
    }
}

fn subagent_specs(slice: &Slice<'_>, layers: &[(Place, Arc<Layer>)], catalog: &Catalog) -> Vec<SubagentSpec> {
    let own = slice.tools.iter().map(|tool| &*tool.definition().spec.name);
    let added = catalog.tools.iter().map(|tool| &*tool.spec.name).chain([KNOWLEDGE_READ, SKILL_LOAD]);
    let offered: Vec<_> = own.chain(added).collect();
    let specs = layers.iter().flat_map(|(_, layer)| &layer.subagents).map(|file| file.spec(&offered));
    specs.map(|spec| (spec.name.clone(), spec)).collect::<BTreeMap<_, _>>().into_values().collect()
}

fn rules(layers: &[(Place, Arc<Layer>)], catalog: &Catalog) -> FileRules {
    let names = catalog.tools.iter().map(|tool| (tool.spec.name.clone(), tool.full_name()));
    FileRules {
        lists: layers.iter().flat_map(|(_, layer)| layer.rules.clone()).collect(),
        full_names: names.filter(|(offered, full)| offered != full).collect(),
    }
}

/// What differs from the session's last execution, to be appended together. So a warning is given once.
fn changes(
    slice: &Slice<'_>,
    contexts: [(&str, String); 7],
    warnings: Vec<String>,
) -> Result<Vec<Entry>, Halt> {
    let given: Vec<String> = stored(slice, READ)?;
    let (conversation, execution) = (slice.journal.conversation(), slice.session.execution);
    let is_bare = warnings.is_empty() && contexts.iter().all(|(_, text)| text.is_empty());
    if is_bare && conversation.context(READ).is_none() {
        return Ok(Vec::new());
    }
    let mark = if is_bare { String::new() } else { serde_json::to_string(&warnings).unwrap_or_default() };
    let changed = contexts
        .into_iter()
        .filter(|(name, text)| conversation.context(name).map_or("", |known| known) != text);
    let injected =
        changed.chain([(READ, mark)]).map(|(name, text)| conversation.inject(name, text.into(), execution));
    let notices =
        warnings.into_iter().filter(|text| !given.contains(text)).map(|text| Entry::Notice { text });
    Ok(notices.chain(injected).collect())
}
