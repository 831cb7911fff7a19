//! What work has spent, and what it may spend.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Refusal, text::counted};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Usage {
    pub(crate) input_tokens: i64,
    pub(crate) output_tokens: i64,
    /// The part of the input that was read from the provider's cache.
    pub(crate) cached_tokens: i64,
    /// Model replies.
    pub(crate) steps: i64,
    /// Null when a model's price is not known.
    pub(crate) usd: Option<f64>,
    /// The time that workers spent on it. Waiting is free.
    pub(crate) active_seconds: f64,
    /// Some tokens were counted from the length of the text, as the provider reported none.
    pub(crate) estimated: bool,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input_tokens, output_tokens, .. } = self;
        let steps = counted(self.steps.try_into().unwrap_or_default(), "step");
        let about = if self.estimated { "about " } else { "" };
        let cost = self.usd.map_or("cost unknown".to_owned(), in_dollars);
        let time = humantime::format_duration(Duration::from_secs(self.active_seconds.round() as u64));
        let cached =
            if self.cached_tokens > 0 { format!(" ({} cached)", self.cached_tokens) } else { String::new() };
        write!(
            f,
            "{steps}, {about}{input_tokens} tokens in{cached} and {output_tokens} out, {cost}, {time} of work"
        )
    }
}

/// Sums as the ledger keeps them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spend {
    pub(crate) steps: i64,
    pub(crate) tokens: i64,
    /// Of the replies whose price is known.
    pub(crate) nano_usd: i64,
    pub(crate) active_ms: i64,
}

pub(crate) fn dollars(nano_usd: i64) -> f64 {
    nano_usd as f64 / 1e9
}

/// Less than a cent must not read as nothing.
pub(crate) fn in_dollars(usd: f64) -> String {
    if usd > 0.0 && usd < 0.01 { format!("${:.4}", usd.max(0.0001)) } else { format!("${usd:.2}") }
}

pub(crate) fn seconds(milliseconds: i64) -> f64 {
    milliseconds as f64 / 1e3
}

/// A limit that is left out does not apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Budget {
    /// It counts only the models that have a price in the settings.
    pub(crate) usd: Option<f64>,
    /// Input and output together.
    pub(crate) tokens: Option<u64>,
    pub(crate) steps: Option<u64>,
    pub(crate) active_seconds: Option<u64>,
}

/// A limit that has been reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Shortfall {
    /// It is the project's budget for the day. Otherwise it is the task's or the execution's.
    pub(crate) daily: bool,
    /// The name of a field of a budget.
    pub(crate) limit: String,
    pub(crate) allowed: f64,
    pub(crate) spent: f64,
}

impl Budget {
    fn limits(&self) -> [(&'static str, Option<f64>); 4] {
        let real = |count: Option<u64>| count.map(|count| count as f64);
        [
            ("usd", self.usd),
            ("tokens", real(self.tokens)),
            ("steps", real(self.steps)),
            ("active_seconds", real(self.active_seconds)),
        ]
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn has(&self, limit: &str) -> bool {
        self.limits().iter().any(|(name, value)| *name == limit && value.is_some())
    }

    pub(crate) fn validate(&self, path: &str) -> Result<(), Refusal> {
        const MOST: f64 = 1e15;
        match self
            .limits()
            .iter()
            .find(|(_, value)| value.is_some_and(|value| !(value > 0.0 && value <= MOST)))
        {
            Some((name, _)) => {
                Err(Refusal::invalid(format!("{path}.{name}"), "must be more than 0, and at most 10^15"))
            }
            None => Ok(()),
        }
    }

    /// What a task gets that asks for `self`: it may tighten the contract's budget, not loosen it.
    pub(crate) fn within(self, ceiling: Self) -> Result<Self, Refusal> {
        for ((name, asked), (_, most)) in self.limits().into_iter().zip(ceiling.limits()) {
            if let Some((_, most)) = asked.zip(most).filter(|(asked, most)| asked > most) {
                return Err(Refusal::invalid(
                    format!("budget.{name}"),
                    format!("the project's contract allows at most {most}"),
                ));
            }
        }
        Ok(Self {
            usd: self.usd.or(ceiling.usd),
            tokens: self.tokens.or(ceiling.tokens),
            steps: self.steps.or(ceiling.steps),
            active_seconds: self.active_seconds.or(ceiling.active_seconds),
        })
    }

    /// Raises the limits that there are.
    pub(crate) fn topped_up(self, added: Self) -> Self {
        let raise = |limit: Option<u64>, by: Option<u64>| {
            limit.map(|limit| limit.saturating_add(by.unwrap_or_default()))
        };
        Self {
            usd: self.usd.map(|usd| usd + added.usd.unwrap_or_default()),
            tokens: raise(self.tokens, added.tokens),
            steps: raise(self.steps, added.steps),
            active_seconds: raise(self.active_seconds, added.active_seconds),
        }
    }

    pub(crate) fn shortfall(&self, spend: Spend, daily: bool) -> Option<Shortfall> {
        let spent =
            [dollars(spend.nano_usd), spend.tokens as f64, spend.steps as f64, seconds(spend.active_ms)];
        self.limits().into_iter().zip(spent).find_map(|((limit, allowed), spent)| {
            allowed.filter(|allowed| spent >= *allowed).map(|allowed| Shortfall {
                daily,
                limit: limit.to_owned(),
                allowed,
                spent,
            })
        })
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds| humantime::format_duration(Duration::from_secs(seconds));
        let limits = [
            self.usd.map(in_dollars),
            self.tokens.map(|tokens| format!("{tokens} tokens")),
            self.steps.map(|steps| counted(steps.try_into().unwrap_or(usize::MAX), "step")),
            self.active_seconds.map(|seconds| format!("{} of work", time(seconds))),
        ];
        f.write_str(&limits.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl Shortfall {
    pub(crate) fn describe(&self) -> String {
        let whose = if self.daily { "The project's budget for today" } else { "The budget" };
        let Self { allowed, spent, .. } = self;
        match &*self.limit {
            "usd" => format!("{whose} is used up: {} of {}.", in_dollars(*spent), in_dollars(*allowed)),
            limit => format!("{whose} is used up: {spent:.0} of {allowed:.0} {}.", limit.replace('_', " ")),
        }
    }
}
