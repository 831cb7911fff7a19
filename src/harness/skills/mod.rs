//! Offers skills: their names and descriptions in the prompt, and tools to read the rest and to propose more.

mod load;
mod propose;

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use self::{load::LoadSkill, propose::ProposeSkill};
use super::{
    Layers, Middleware,
    kit::{self, Library, Place},
};
use crate::{
    domain::{SkillFile, SkillId, text::headline},
    runtime::{Halt, Outcome, Slice},
    tool::Tool,
};

pub(super) const SKILL_LOAD: &str = "skill_load";
/// The lengths to which descriptions are cut, tried in turn until the list fits. The first is the format's limit.
const DESCRIPTION_CHARS: [usize; 5] = [1024, 500, 250, 120, 60];

static BUILT_IN: LazyLock<[SkillFile; 3]> = LazyLock::new(|| {
    let files = [
        include_str!("built_in/failing-checks.md"),
        include_str!("built_in/merge-conflicts.md"),
        include_str!("built_in/writing-skills.md"),
    ];
    files.map(|file| SkillFile::parse(file.as_bytes(), None).expect("the built-in skills are sound"))
});

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SkillSettings {
    pub(super) enabled: bool,
    pub(crate) built_in: bool,
    pub(super) stored: bool,
    propose: bool,
    /// Over this, the descriptions in the prompt are shortened.
    listing_bytes: usize,
}

impl Default for SkillSettings {
    fn default() -> Self {
        Self { enabled: true, built_in: true, stored: true, propose: true, listing_bytes: 16_000 }
    }
}

/// A skill as the model first meets it. This is journalled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Card {
    pub(super) name: String,
    pub(super) description: String,
    pub(super) home: Home,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Home {
    BuiltIn(usize),
    /// `path` is its `SKILL.md`'s.
    File {
        place: Place,
        path: String,
    },
    Stored(SkillId),
}

pub(super) struct Skills {
    pub(super) library: Arc<Library>,
    pub(super) settings: SkillSettings,
}

/// By name. The built-in ones come with the program, so they cost no entry in the journal.
fn cards(settings: SkillSettings, slice: &Slice<'_>) -> Result<BTreeMap<String, Card>, Halt> {
    let built_in = BUILT_IN.iter().enumerate().filter(|_| settings.built_in).map(|(index, skill)| Card {
        name: skill.name.clone(),
        description: skill.description.clone(),
        home: Home::BuiltIn(index),
    });
    let others: Vec<Card> = kit::stored(slice, kit::SKILLS)?;
    Ok(built_in.chain(others).map(|card| (card.name.clone(), card)).collect())
}

#[async_trait]
impl Middleware for Skills {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let (slice, library, settings) = (inner.slice, &*self.library, self.settings);
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        if settings.built_in || slice.journal.conversation().context(kit::SKILLS).is_some() {
            tools.push(Arc::new(LoadSkill { library, slice, settings }));
        }
        if let Some(store) = library.store.as_deref().filter(|_| settings.propose) {
            tools.push(Arc::new(ProposeSkill { store, execution: slice.session.execution }));
        }
        inner.call_with(tools).await
    }

    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        let mut prompt = inner.system_prompt().await?;
        if inner.find_tool(SKILL_LOAD).is_some() {
            let skills = listing(&cards(self.settings, inner.slice)?, self.settings.listing_bytes);
            prompt.extend(["\n\n", format!(include_str!("listing.md"), skills = skills).trim_end()]);
        }
        Ok(prompt)
    }
}

/// Every name is listed, even if that alone is over `max_bytes`.
fn listing(cards: &BTreeMap<String, Card>, max_bytes: usize) -> String {
    let cut_to = |chars| -> String {
        cards
            .values()
            .map(|card| format!("- {}: {}\n", card.name, headline(&card.description, chars)))
            .collect()
    };
    let fitting = DESCRIPTION_CHARS.into_iter().map(cut_to).find(|list| list.len() <= max_bytes);
    fitting.unwrap_or_else(|| cards.keys().map(|name| format!("- {name}\n")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_loses_detail_before_it_loses_names() {
        let card = |name: &str| {
            (
                name.to_owned(),
                Card { name: name.to_owned(), description: "é".repeat(100), home: Home::BuiltIn(0) },
            )
        };
        let cards = [card("a"), card("b")].into();
        let with = |description: String| format!("- a: {description}\n- b: {description}\n");

        assert_eq!(listing(&cards, 412), with("é".repeat(100)));
        assert_eq!(listing(&cards, 411), with("é".repeat(59) + "…"));
        assert_eq!(listing(&cards, 1), "- a\n- b\n");
    }
}
