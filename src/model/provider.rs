//! The providers, and the environment variables that each is known by.

use serde::Deserialize;
use strum::VariantNames;

/// An API that serves models. Its name is part of every stored reply.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Provider {
    /// Chat completions, from OpenAI or any compatible server.
    Openai,
    OpenaiResponses,
    Anthropic,
    Gemini,
    Deepseek,
    Qwen,
    Ollama,
    /// No model at all: replies from a file.
    Scripted,
}

impl Provider {
    /// The variable that usually holds the key, if the provider needs one.
    pub(crate) fn key_variable(self) -> Option<&'static str> {
        match self {
            Self::Openai | Self::OpenaiResponses => Some("OPENAI_API_KEY"),
            Self::Anthropic => Some("ANTHROPIC_API_KEY"),
            Self::Gemini => Some("GEMINI_API_KEY"),
            Self::Deepseek => Some("DEEPSEEK_API_KEY"),
            Self::Qwen => Some("DASHSCOPE_API_KEY"),
            Self::Ollama | Self::Scripted => None,
        }
    }

    pub(super) fn url_variable(self) -> Option<&'static str> {
        match self {
            Self::Openai | Self::OpenaiResponses => Some("OPENAI_BASE_URL"),
            Self::Anthropic => Some("ANTHROPIC_BASE_URL"),
            Self::Gemini => Some("GOOGLE_GEMINI_BASE_URL"),
            Self::Deepseek => Some("DEEPSEEK_BASE_URL"),
            Self::Qwen => Some("DASHSCOPE_BASE_URL"),
            Self::Ollama => Some("OLLAMA_HOST"),
            Self::Scripted => None,
        }
    }

    pub(super) fn names() -> String {
        Self::VARIANTS.join(", ")
    }
}
