//! Messages from a chat system: whose agent takes one, and in which session.

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use super::{Actor, DEFAULT_AGENT, Power, Refusal, field};

/// A `[channels.NAME]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Channel {
    pub(crate) project: Option<String>,
    /// The name of the token that speaks for the senders. Without it, only an admin may.
    actor: Option<String>,
    agent: Option<String>,
    bindings: Vec<Binding>,
    session: SessionPer,
    /// Where replies go that are not streamed.
    pub(crate) webhook: Option<Url>,
    /// The variable with the secret that signs them.
    pub(crate) secret_env: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Binding {
    sender: Option<String>,
    conversation: Option<String>,
    agent: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SessionPer {
    /// Each sender has one in each conversation, and one memory in all.
    #[default]
    Sender,
    /// All who write in a conversation share its session and its memory.
    Conversation,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ChannelMessage {
    pub(crate) sender: String,
    /// A thread, a room or a direct chat.
    pub(crate) conversation: String,
    pub(crate) text: String,
    /// Answer with server-sent events, and send nothing to the channel's webhook.
    #[serde(default)]
    pub(crate) stream: bool,
}

/// A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReplyTo {
    pub(crate) channel: String,
    pub(crate) conversation: String,
    pub(crate) sender: String,
}

/// Where a message goes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub(crate) project: Option<String>,
    pub(crate) agent: String,
    pub(crate) user: String,
    /// The same for all messages of one session.
    pub(crate) key: String,
    pub(crate) input: String,
    pub(crate) reply_to: Option<ReplyTo>,
}

impl Channel {
    pub(crate) fn agents(&self) -> impl Iterator<Item = &String> {
        self.agent.iter().chain(self.bindings.iter().map(|binding| &binding.agent))
    }

    pub(crate) fn route(
        &self,
        name: &str,
        actor: &Actor,
        message: &ChannelMessage,
    ) -> Result<Route, Refusal> {
        let power = if self.actor.as_ref() == Some(&actor.name) { Power::Steer } else { Power::Administer };
        actor.require(power, "speak for this channel's senders")?;
        let ChannelMessage { sender, conversation, text, stream } = message;
        field::line("sender", sender)?;
        field::line("conversation", conversation)?;
        field::text("text", text)?;

        let fits = |binding: &&Binding| {
            binding.sender.as_ref().is_none_or(|own| own == sender)
                && binding.conversation.as_ref().is_none_or(|own| own == conversation)
        };
        // Of equals, the first.
        let binding = self
            .bindings
            .iter()
            .filter(fits)
            .min_by_key(|binding| (binding.sender.is_none(), binding.conversation.is_none()));
        let agent = binding
            .map(|binding| &binding.agent)
            .or(self.agent.as_ref())
            .map_or(DEFAULT_AGENT, String::as_str);
        let (user, input) = match self.session {
            SessionPer::Sender => (format!("channel:{name}:@{sender}"), text.clone()),
            SessionPer::Conversation => {
                (format!("channel:{name}:#{conversation}"), format!("{sender} writes:\n{text}"))
            }
        };
        let reply_to = (self.webhook.is_some() && !stream).then(|| ReplyTo {
            channel: name.to_owned(),
            conversation: conversation.clone(),
            sender: sender.clone(),
        });
        Ok(Route {
            project: self.project.clone(),
            agent: agent.to_owned(),
            key: format!("{agent}\n{user}\n{conversation}"),
            user,
            input,
            reply_to,
        })
    }
}
