//! What commands take besides their words: files, standard input and budgets.

use std::{path::Path, time::Duration};

use super::{CliError, Result};
use crate::domain::Budget;

/// A text file as an editor may have saved it. `-` is standard input.
pub(super) async fn read(file: &Path) -> Result<String> {
    let text = if file == "-" {
        let read = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await;
        read.unwrap_or_else(|error| Err(error.into())).map_err(CliError::io("cannot read standard input"))?
    } else {
        tokio::fs::read_to_string(file)
            .await
            .map_err(CliError::io(format!("cannot read {}", file.display())))?
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

#[derive(clap::Args)]
#[command(next_help_heading = "Budget")]
pub(crate) struct BudgetFlags {
    /// Dollars, at the prices in the daemon's settings
    #[arg(long, value_name = "DOLLARS", value_parser = dollars)]
    usd: Option<f64>,
    /// Input and output tokens
    #[arg(long, value_name = "N")]
    tokens: Option<u64>,
    /// Model replies
    #[arg(long, value_name = "N")]
    steps: Option<u64>,
    /// Time at work, such as 2h; waiting is free
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
}

fn dollars(typed: &str) -> Result<f64, &'static str> {
    typed
        .trim_start_matches('$')
        .parse()
        .ok()
        .filter(|usd: &f64| usd.is_finite())
        .ok_or("expected a number, such as 2.50")
}

impl BudgetFlags {
    pub(super) fn budget(&self) -> Option<Budget> {
        let Self { usd, tokens, steps, time } = *self;
        Some(Budget { usd, tokens, steps, active_seconds: time.map(|time| time.as_secs()) })
            .filter(|budget| !budget.is_unlimited())
    }
}

/// An amount that a person typed at a prompt, for the limit named `limit`.
pub(super) fn amount(limit: &str, typed: &str) -> Option<Budget> {
    let none = Budget::default();
    let budget = match limit {
        "usd" => Budget { usd: Some(dollars(typed).ok()?), ..none },
        "tokens" => Budget { tokens: Some(typed.parse().ok()?), ..none },
        "steps" => Budget { steps: Some(typed.parse().ok()?), ..none },
        _ => Budget { active_seconds: Some(humantime::parse_duration(typed).ok()?.as_secs()), ..none },
    };
    budget.validate("").is_ok().then_some(budget)
}
