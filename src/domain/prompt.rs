//! What the daemon says to an agent between executions.

use super::{Entry, Gate, GateStatus, InputSource, Reason, text::head_and_tail};

/// Shared among the failed checks, so that the message stays small in any context window.
const FAILURE_OUTPUT_BYTES: usize = 16_000;

pub(crate) fn checks_failed(gates: &[Gate]) -> Entry {
    let failed: Vec<_> = gates.iter().filter(|gate| gate.status == GateStatus::Failed).collect();
    let describe = |gate: &&Gate| {
        let output = head_and_tail(gate.output.trim_end(), FAILURE_OUTPUT_BYTES / failed.len());
        format!(include_str!("prompts/gate_failure.md"), name = gate.name, run = gate.run, output = output)
    };
    let failures: String = failed.iter().map(describe).collect();
    let text =
        format!(include_str!("prompts/checks_failed.md"), failures = failures.trim_end().to_owned() + "\n");
    Entry::input(InputSource::Checks, text.trim_end())
}

pub(crate) fn changes_requested(comment: Option<&str>) -> Entry {
    let comment = comment.unwrap_or("(The reviewer left no comment. Compare your work with the goal again.)");
    let text = format!(include_str!("prompts/changes_requested.md"), comment = comment);
    Entry::input(InputSource::Review, text.trim_end())
}

pub(crate) fn retry(reason: &Reason) -> Entry {
    let text = format!(include_str!("prompts/retry.md"), reason = reason.message);
    Entry::input(InputSource::Daemon, text.trim_end())
}
