//! Which commands each state accepts, and what follows. The ledger asks here before it writes.

use std::time::Duration;

use super::{Contract, GateKind, GateStatus, Refusal, SubmissionStatus, TaskStatus, Verdict};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum TaskCommand {
    Start,
    Guide,
    Retry,
    Pause,
    Resume,
    Complete,
    /// Add or remove a dependency.
    Rewire,
    Signal,
    Cancel,
}

/// What the ledger must do to carry out a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TaskMove {
    /// Give the task its first execution, once its dependencies allow.
    Begin,
    /// Put the guidance in the session, for when the task starts.
    KeepGuidance,
    /// Hand the guidance to the execution under way.
    MailGuidance,
    /// Set the submission aside and give the guidance to a new execution.
    Rework,
    /// Go on from whatever blocked the task.
    Unblock,
    Pause,
    Resume,
    Complete,
    /// Record it; the status changes only if the new facts call for that.
    Record,
    Cancel,
}

pub(crate) fn task_move(status: TaskStatus, command: TaskCommand) -> Result<TaskMove, Refusal> {
    use TaskCommand as C;
    use TaskStatus::*;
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
        (C::Pause, Active | Waiting) => Ok(TaskMove::Pause),
        (C::Pause, Planned | Blocked | InReview | Done | Cancelled) => refuse("be paused"),
        // A task that was paused during its last step can have moved on since.
        (C::Resume, Active | Waiting | Blocked | InReview) => Ok(TaskMove::Resume),
        (C::Resume, Planned | Done | Cancelled) => refuse("be resumed"),
        (C::Complete, InReview) => Ok(TaskMove::Complete),
        (C::Complete, Planned | Active | Waiting | Blocked | Done | Cancelled) => refuse("be completed"),
        (C::Rewire | C::Signal, Planned | Active | Waiting | Blocked | InReview) => Ok(TaskMove::Record),
        (C::Rewire, Done | Cancelled) => refuse("have its dependencies changed"),
        (C::Signal, Done | Cancelled) => refuse("take a signal"),
        (C::Cancel, Planned | Active | Waiting | Blocked | InReview) => Ok(TaskMove::Cancel),
        (C::Cancel, Done | Cancelled) => refuse("be cancelled"),
    }
}

/// A submission is approved only after its gates have passed. Changes can be asked for sooner.
pub(crate) fn may_review(status: SubmissionStatus, verdict: Verdict) -> Result<(), Refusal> {
    use SubmissionStatus::*;
    match (status, verdict) {
        (AwaitingReview, _) | (Checking | AwaitingCompletion, Verdict::ChangesRequested) => Ok(()),
        (Checking, Verdict::Approved) => Err(Refusal::wrong_state("submission", status, "be approved yet")),
        (
            AwaitingCompletion | Delivering | Accepted | ChecksFailed | ChangesRequested | Conflicted
            | Withdrawn,
            _,
        ) => Err(Refusal::wrong_state("submission", status, "be reviewed")),
    }
}

/// What is known of a submission.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing<'a> {
    /// The kind and the status of each gate on its candidate.
    pub(crate) gates: &'a [(GateKind, GateStatus)],
    pub(crate) is_approved: bool,
    pub(crate) is_completed: bool,
    pub(crate) has_unmet_dependencies: bool,
    pub(crate) repair_rounds_used: i32,
}

/// What a submission needs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Judgement {
    RunChecks,
    Repair,
    OutOfRounds,
    /// A gate has neither passed nor failed, and will not.
    GateError,
    AwaitGate,
    Review,
    Complete,
    AwaitDependencies,
    Deliver,
}

pub(crate) fn judge(contract: &Contract, standing: Standing<'_>) -> Judgement {
    let any = |wanted| standing.gates.iter().any(|(_, status)| *status == wanted);
    let is_open = |wanted| {
        standing.gates.iter().any(|(kind, status)| {
            *kind == wanted && matches!(status, GateStatus::Pending | GateStatus::Running)
        })
    };
    let breaks_a_rule = standing.gates.contains(&(GateKind::Rule, GateStatus::Failed));
    if is_open(GateKind::Command) && !breaks_a_rule {
        Judgement::RunChecks
    } else if any(GateStatus::Failed) {
        let has_rounds_left = standing.repair_rounds_used < contract.repair_rounds.into();
        if has_rounds_left { Judgement::Repair } else { Judgement::OutOfRounds }
    } else if any(GateStatus::Error) {
        Judgement::GateError
    } else if any(GateStatus::Pending) || any(GateStatus::Running) {
        Judgement::AwaitGate
    } else if contract.review && !standing.is_approved {
        Judgement::Review
    } else if contract.manual_completion && !standing.is_completed {
        Judgement::Complete
    } else if standing.has_unmet_dependencies {
        Judgement::AwaitDependencies
    } else {
        Judgement::Deliver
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

/// How long to leave a provider alone that is down, given the waits in a row before. None: ask a person.
pub(crate) fn outage_delay(earlier_waits: i32) -> Option<Duration> {
    const MINUTES: [u64; 4] = [1, 2, 5, 15];
    const HOURLY_UNTIL: usize = 16;
    let earlier = usize::try_from(earlier_waits).ok().filter(|earlier| *earlier < HOURLY_UNTIL)?;
    Some(Duration::from_mins(MINUTES.get(earlier).copied().unwrap_or(60)))
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
    use strum::IntoEnumIterator;

    use super::*;

    #[test]
    fn l6_every_pair_is_a_listed_move_or_a_conflict_that_names_the_state() {
        let mut table = String::new();
        for status in TaskStatus::iter() {
            table += &format!("\n{status}:");
            for command in TaskCommand::iter() {
                match task_move(status, command) {
                    Ok(_) => table += &format!(" {command:?}"),
                    Err(Refusal::Conflict { message, .. }) => assert!(message.contains(&status.to_string())),
                    Err(other) => panic!("{status} + {command:?} gave {other:?}"),
                }
            }
        }
        insta::assert_snapshot!(table.trim(), @r"
        PLANNED: Start Guide Rewire Signal Cancel
        ACTIVE: Guide Pause Resume Rewire Signal Cancel
        WAITING: Guide Pause Resume Rewire Signal Cancel
        BLOCKED: Guide Retry Resume Rewire Signal Cancel
        IN_REVIEW: Guide Resume Complete Rewire Signal Cancel
        DONE:
        CANCELLED:
        ");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_submission_is_delivered_exactly_when_all_that_its_contract_asks_for_holds(
            gates in vec((select(Vec::from_iter(GateKind::iter())), prop_oneof![3 => Just(GateStatus::Passed), 1 => select(Vec::from_iter(GateStatus::iter()))]), 0..4),
            [review, manual_completion, is_approved, is_completed, has_unmet_dependencies] in any::<[bool; 5]>(),
            repair_rounds_used in 0..5,
        ) {
            let contract = Contract { review, manual_completion, ..Contract::default() };
            let judgement = judge(&contract, Standing { gates: &gates, is_approved, is_completed, has_unmet_dependencies, repair_rounds_used });
            let all_passed = gates.iter().all(|(_, status)| *status == GateStatus::Passed);
            let is_entitled = (is_approved || !review) && (is_completed || !manual_completion) && !has_unmet_dependencies;
            prop_assert_eq!(judgement == Judgement::Deliver, all_passed && is_entitled);
            prop_assert!(all_passed || !matches!(judgement, Judgement::Review | Judgement::Complete));
            prop_assert!(judgement != Judgement::Repair || repair_rounds_used < 3);
        }
    }

    #[test]
    fn only_a_submission_whose_gates_passed_can_be_approved() {
        let approvable: Vec<_> =
            SubmissionStatus::iter().filter(|s| may_review(*s, Verdict::Approved).is_ok()).collect();
        assert_eq!(approvable, [SubmissionStatus::AwaitingReview]);
    }
}
