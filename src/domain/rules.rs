//! Which commands each state accepts, and what follows. The ledger asks here before it writes.

use std::time::Duration;

use super::{Contract, Gate, GateStatus, Refusal, SubmissionStatus, TaskStatus, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub(crate) enum TaskCommand {
    Start,
    Guide,
    Retry,
    Cancel,
}

/// What the ledger must do to carry out a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskMove {
    /// Give the task its first execution.
    Begin,
    /// Put the guidance in the session, for when the task starts.
    KeepGuidance,
    /// Hand the guidance to the execution under way.
    MailGuidance,
    /// Set the submission aside and give the guidance to a new execution.
    Rework,
    /// Go on from whatever blocked the task.
    Unblock,
    Cancel,
}

pub(crate) fn task_move(status: TaskStatus, command: TaskCommand) -> Result<TaskMove, Refusal> {
    use {TaskCommand as C, TaskStatus::*};
    let refuse = |wish| Err(Refusal::wrong_state("task", status, wish));
    match (command, status) {
        (C::Start, Planned) => Ok(TaskMove::Begin),
        (C::Start, Active | Waiting | Blocked | InReview | Done | Cancelled) => refuse("be started"),
        (C::Guide, Planned) => Ok(TaskMove::KeepGuidance),
        (C::Guide, Active | Waiting) => Ok(TaskMove::MailGuidance),
        (C::Guide, Blocked | InReview) => Ok(TaskMove::Rework),
        (C::Guide, Done | Cancelled) => refuse("take guidance"),
        (C::Retry, Blocked) => Ok(TaskMove::Unblock),
        (C::Retry, Planned | Active | Waiting | InReview | Done | Cancelled) => refuse("be retried"),
        (C::Cancel, Planned | Active | Waiting | Blocked | InReview) => Ok(TaskMove::Cancel),
        (C::Cancel, Done | Cancelled) => refuse("be cancelled"),
    }
}

/// A submission is approved only after its gates have passed. Changes can be asked for sooner.
pub(crate) fn may_review(status: SubmissionStatus, verdict: Verdict) -> Result<(), Refusal> {
    use SubmissionStatus::*;
    match (status, verdict) {
        (AwaitingReview, _) | (Checking, Verdict::ChangesRequested) => Ok(()),
        (Checking, Verdict::Approved) => Err(Refusal::wrong_state("submission", status, "be approved yet")),
        (Delivering | Accepted | ChecksFailed | ChangesRequested | Withdrawn, _) => {
            Err(Refusal::wrong_state("submission", status, "be reviewed"))
        }
    }
}

/// What follows once every gate has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Judgement {
    Review,
    Deliver,
    Repair,
    OutOfRounds,
}

pub(crate) fn judge(contract: &Contract, gates: &[Gate], repair_rounds_used: i32) -> Judgement {
    let passed = gates.iter().all(|gate| gate.status == GateStatus::Passed);
    match (passed, contract.review) {
        (true, true) => Judgement::Review,
        (true, false) => Judgement::Deliver,
        (false, _) if repair_rounds_used < contract.repair_rounds.into() => Judgement::Repair,
        (false, _) => Judgement::OutOfRounds,
    }
}

/// Work that was in flight at this many crashes in a row, with no progress between, runs alone.
pub(crate) const CRASHES_BEFORE_ISOLATION: i32 = 3;
/// At this many it has also crashed two workers that ran nothing else, and is parked.
pub(crate) const CRASHES_BEFORE_PARKING: i32 = CRASHES_BEFORE_ISOLATION + 2;

/// How long to wait after a fault that may pass, given those in a row before it. None: ask a person.
pub(crate) fn fault_delay(earlier_faults: i32) -> Option<Duration> {
    const SECONDS: [u64; 6] = [1, 2, 10, 60, 300, 900];
    SECONDS.get(usize::try_from(earlier_faults).ok()?).copied().map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn l6_every_pair_is_a_listed_move_or_a_conflict_that_names_the_state() {
        let mut listed = Vec::new();
        for status in TaskStatus::iter() {
            for command in TaskCommand::iter() {
                match task_move(status, command) {
                    Ok(next) => listed.push(format!("{status} + {command:?} = {next:?}")),
                    Err(Refusal::Conflict { message, .. }) => assert!(message.contains(&status.to_string())),
                    Err(other) => panic!("{status} + {command:?} gave {other:?}"),
                }
            }
        }
        insta::assert_snapshot!(listed.join("\n"), @r"
        PLANNED + Start = Begin
        PLANNED + Guide = KeepGuidance
        PLANNED + Cancel = Cancel
        ACTIVE + Guide = MailGuidance
        ACTIVE + Cancel = Cancel
        WAITING + Guide = MailGuidance
        WAITING + Cancel = Cancel
        BLOCKED + Guide = Rework
        BLOCKED + Retry = Unblock
        BLOCKED + Cancel = Cancel
        IN_REVIEW + Guide = Rework
        IN_REVIEW + Cancel = Cancel
        ");
    }

    #[test]
    fn only_a_submission_whose_gates_passed_can_be_approved() {
        let approvable: Vec<_> =
            SubmissionStatus::iter().filter(|s| may_review(*s, Verdict::Approved).is_ok()).collect();
        assert_eq!(approvable, [SubmissionStatus::AwaitingReview]);
    }
}
