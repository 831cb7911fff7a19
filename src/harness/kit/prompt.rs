//! The layers' texts, as the model is shown them.

use std::sync::Arc;

use super::{
    knowledge::{Documents, KNOWLEDGE_READ},
    layer::{Layer, Passage, Place},
};

const MAX_LISTED: usize = 200;

/// For the system prompt.
pub(super) fn instructions(layers: &[(Place, Arc<Layer>)]) -> String {
    let passages = layers
        .iter()
        .filter_map(|(place, layer)| Some(quote("instructions", *place, layer.instructions.as_ref()?)));
    let passages = passages.collect::<Vec<_>>().join("\n\n");
    if passages.is_empty() {
        return passages;
    }
    format!(include_str!("prompts/instructions.md"), passages = passages).trim_end().to_owned()
}

/// For a message in the user's role, as it is not to be obeyed.
pub(super) fn reference(layers: &[(Place, Arc<Layer>)], outside: &Documents) -> String {
    let mut passages = Vec::new();
    for (place, layer) in layers {
        let texts = layer.knowledge.iter().chain(&layer.memory);
        passages.extend(texts.map(|passage| quote("reference", *place, passage)));
    }
    let inside = layers
        .iter()
        .filter(|(place, _)| *place == Place::Repository)
        .flat_map(|(_, layer)| &layer.documents);
    passages.extend(listing("read_file", inside.collect()));
    passages.extend(listing(KNOWLEDGE_READ, outside.keys().collect()));
    if passages.is_empty() {
        return String::new();
    }
    format!(include_str!("prompts/reference.md"), passages = passages.join("\n\n")).trim_end().to_owned()
}

fn quote(tag: &str, place: Place, Passage { file, text }: &Passage) -> String {
    let text = text.replace(&format!("</{tag}>"), &format!("<\\/{tag}>"));
    format!("<{tag} from=\"{}\" file=\"{file}\">\n{text}\n</{tag}>", place.describe())
}

fn listing(tool: &str, paths: Vec<&String>) -> Option<String> {
    let mut lines: String = paths.iter().take(MAX_LISTED).map(|path| format!("\n- {path}")).collect();
    if paths.len() > MAX_LISTED {
        lines += &format!("\n- and {} more", paths.len() - MAX_LISTED);
    }
    (!paths.is_empty()).then(|| format!("Documents to read with {tool} when you need them:{lines}"))
}
