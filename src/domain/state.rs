//! The states of each noun, as they are spelled in the database and in the API.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

macro_rules! words {
    ($case:tt: $($(#[$doc:meta])* $name:ident { $($(#[$word_doc:meta])* $word:ident),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, sqlx::Type)]
        #[derive(strum::Display, strum::EnumIter, strum::EnumString, strum::IntoStaticStr)]
        #[serde(rename_all = $case)]
        #[sqlx(type_name = "text", rename_all = $case)]
        #[strum(serialize_all = $case, ascii_case_insensitive)]
        pub(crate) enum $name { $($(#[$word_doc])* $word),+ }
    )+};
}

words! { "SCREAMING_SNAKE_CASE":
    TaskStatus { Planned, Active, Waiting, Blocked, InReview, Done, Cancelled }
    ExecutionStatus { Ready, Running, Waiting, Done, Failed, Cancelled }
    /// How one worker's turn at an execution ended.
    SliceOutcome { ContinuationRequired, Waiting, Done, Failed }
    InvocationStatus { Started, Succeeded, Failed, Unknown }
    WaitKind { Approval, UserInput, ExternalEvent, AsyncOperation, Timer, Retry, Budget, Pause, Reconciliation }
    WaitStatus { Open, Answered, Expired, Cancelled }
    /// A person's word on a call whose result was lost.
    Reconciled { Succeeded, Failed, Retry }
    SubmissionStatus {
        Checking, AwaitingReview, AwaitingCompletion, Delivering, Accepted,
        ChecksFailed, ChangesRequested, Conflicted, Withdrawn,
    }
    /// FAILED is the check's own verdict; ERROR means that it could not run.
    GateStatus { Pending, Running, Passed, Failed, Error }
    Verdict { Approved, ChangesRequested }
    /// An outside client's lease. LOST means that its execution was cancelled or failed.
    ClaimStatus { Held, HandedIn, Submitted, Returned, Released, Expired, Lost }
    FactStatus { Valid, Invalidated }
    DecisionStatus { Proposed, Accepted, Rejected }
    SkillStatus { Draft, Active, Retired }
}

words! { "snake_case":
    Role { Admin, Reviewer, Submitter, Viewer, Agent, Worker }
    /// Whose word a piece of evidence is: an agent's claim, the daemon's own run, a person's or a trusted system's.
    Producer { Agent, Daemon, Person, External }
    /// Leased work that is not an agent's.
    JobKind { Gates, Delivery }
    /// Who is speaking when text enters a session.
    InputSource { Goal, Message, Guidance, Review, Checks, Daemon, Warning }
    /// Who decides a gate: the daemon by a rule or by a command, or a trusted system.
    GateKind { Rule, Command, External }
    /// Where a task's accepted work goes: to a branch of its own, into its target, or into a pull request.
    Delivery { Branch, Merge, PullRequest }
    /// What a notifier's URL takes.
    NoticeFormat { Webhook, Slack, Ntfy }
    /// Whose work a task has to take in.
    MergeSource { Dependency, Child, Branch, Subagent }

    /// Who shares the files of a session that has no task.
    Scope { Task, Session, User, Agent, Global }
    /// Why a changed file deserves a second look: it can change what the checks prove.
    Flag { Test, Build }
    /// Which version of a file a line number counts in.
    DiffSide { New, Old }
}

impl Scope {
    pub(crate) fn is_shared(self) -> bool {
        matches!(self, Self::User | Self::Agent | Self::Global)
    }
}

impl TaskStatus {
    pub(crate) fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl ExecutionStatus {
    pub(crate) fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }
}

impl WaitKind {
    pub(crate) fn needs_person(self) -> bool {
        match self {
            Self::Approval | Self::UserInput | Self::Budget | Self::Reconciliation => true,
            Self::ExternalEvent | Self::AsyncOperation | Self::Timer | Self::Retry | Self::Pause => false,
        }
    }
}

words! { "snake_case":
    ReasonCode {
        NotStarted,
        Dependencies,
        DependencyCancelled,
        HostDriven,
        Unclaimed,
        Claimed,
        Approval,
        Question,
        Signal,
        Timer,
        Subtasks,
        Subagent,
        Budget,
        Paused,
        Reconciliation,
        Process,
        Retrying,
        Checking,
        AwaitingGate,
        AwaitingReview,
        AwaitingCompletion,
        Delivering,
        AwaitingCi,
        AwaitingMerge,
        AgentUnavailable,
        ModelUnavailable,
        ModelRefused,
        ContextOverflow,
        SandboxUnavailable,
        WorkspaceUnavailable,
        SetupFailed,
        Looping,
        StepLimit,
        RepeatedFaults,
        RepeatedCrashes,
        ChecksFailed,
        GateError,
        DeliveryFailed,
        CiOverdue,
        OutOfRounds,
        PullRequestClosed,
        Cancelled,
    }
}

/// Why something is not moving: a code for programs and a sentence for people.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Reason {
    pub(crate) code: ReasonCode,
    pub(crate) message: String,
}

impl ReasonCode {
    pub(crate) fn because(self, message: impl Into<String>) -> Reason {
        Reason { code: self, message: message.into() }
    }
}
