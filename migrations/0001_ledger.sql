-- Documents are `json`, not `jsonb`, which rejects NUL and reorders keys.
-- Rows that are written at every step or every run have no foreign key to a shared row: each insert
-- would lock that row.

create table projects (
    id         uuid primary key,
    name       text not null unique,
    repo       json,
    contract   json,
    -- The most slices that may run at once.
    concurrency integer check (concurrency > 0),
    created_at timestamptz not null default now()
);

create table tokens (
    id         uuid primary key,
    name       text not null,
    role       text not null check (role in ('admin', 'reviewer', 'submitter', 'viewer', 'agent', 'worker')),
    project_id uuid references projects,
    sha256     bytea not null unique,
    created_at timestamptz not null default now(),
    revoked_at timestamptz
);

create table idempotency_keys (
    project_id  uuid not null,
    key         text not null,
    fingerprint bytea not null,
    entity_id   uuid not null,
    created_at  timestamptz not null default now(),
    primary key (project_id, key)
);

-- A data folder. Its commands and workspaces can be reached only by the workers that share it.
create table hosts (
    id      uuid primary key,
    name    text not null,
    -- When a worker last left it.
    left_at timestamptz not null default now()
);

-- A running daemon. It is alive while it holds the advisory lock of its number.
create table workers (
    id            uuid primary key,
    number        integer generated always as identity (cycle),
    host_id       uuid not null references hosts,
    name          text not null,
    -- That of its pooled connections.
    application_name text not null,
    draining      boolean not null default false,
    missing_since timestamptz,
    started_at    timestamptz not null default now()
);

-- Every lease takes the next fencing token.
create sequence fences;

create table sessions (
    id           uuid primary key,
    project_id   uuid not null,
    agent        text not null,
    model        text,
    user_name    text not null,
    repo         json,
    workspace_id uuid not null,
    -- Who else has that workspace.
    scope        text not null default 'session' check (scope in ('task', 'session', 'user', 'agent', 'global')),
    options      json,
    subagent     json,
    -- The sender or thread of a channel that it is for.
    channel_key  text,
    created_at   timestamptz not null default now(),
    closed_at    timestamptz,
    -- Retention keeps this row and the workspace's, so that it can tell what it removed from what never was.
    journal_removed_at timestamptz
);
create index sessions_by_user on sessions (project_id, user_name, created_at);
create unique index sessions_by_channel on sessions (project_id, channel_key) where channel_key is not null and closed_at is null;
create index sessions_by_workspace on sessions (workspace_id);

create table journal (
    at         timestamptz not null default now(),
    session_id uuid not null,
    seq        integer not null,
    format     smallint not null,
    body       bytea not null,
    primary key (session_id, seq)
);

-- A resume reads a journal from the last of these positions.
create table compactions (
    session_id  uuid not null,
    resume_from integer not null,
    primary key (session_id, resume_from)
);

-- A row appears when the files are first needed.
create table workspaces (
    id      uuid primary key,
    -- The commit that it began at, and the one that its own work is now measured from.
    origin  text not null,
    base    text not null,
    -- The snapshot that matches the journal.
    head    text not null,
    -- The host that last had the files.
    host_id uuid not null,
    removed_at timestamptz
);

-- The git objects that `commit` has and `parent` lacks, in pieces. Forks, children and dependants
-- read the packs of other workspaces than their own.
create table packs (
    commit       text not null,
    piece        integer not null,
    parent       text not null,
    workspace_id uuid not null,
    bytes        bytea not null,
    primary key (commit, piece)
);
alter table packs alter bytes set storage external;

create table tasks (
    id            uuid primary key,
    project_id    uuid not null,
    session_id    uuid not null references sessions,
    parent_id     uuid references tasks,
    root_id       uuid not null,
    budget_id     uuid,
    title         text not null,
    goal          text not null,
    contract      json not null,
    priority      smallint not null,
    status        text not null
        check (status in ('PLANNED', 'ACTIVE', 'WAITING', 'BLOCKED', 'IN_REVIEW', 'DONE', 'CANCELLED')),
    reason        json,
    execution_id  uuid,
    submission_id uuid,
    -- Since a person last stepped in.
    repair_rounds integer not null default 0,
    branch        text,
    forked_from   uuid,
    -- It starts as soon as its dependencies allow.
    is_started    boolean not null,
    -- Its descendants are paused with it.
    is_paused     boolean not null default false,
    auto_resume   boolean not null default true,
    -- The `updated_at` of the last status for which its parent was woken.
    reported_at   timestamptz,
    created_by    text not null,
    created_at    timestamptz not null default clock_timestamp(),
    updated_at    timestamptz not null default now(),
    check (reason is not null or status in ('ACTIVE', 'DONE')),
    check (branch is null or status = 'DONE')
);
create index tasks_by_age on tasks (created_at, id);
create index tasks_by_project on tasks (project_id, created_at, id);
create index tasks_by_status on tasks (status, created_at, id);
create index tasks_by_project_status on tasks (project_id, status, created_at, id);
create index tasks_by_session on tasks (session_id, created_at);
create unique index tasks_one_per_session on tasks (session_id) where status not in ('DONE', 'CANCELLED');
create index tasks_by_parent on tasks (parent_id) where parent_id is not null;
create index tasks_by_root on tasks (root_id) where parent_id is not null;
create index tasks_blocked on tasks (updated_at, id) where status = 'BLOCKED';

-- `status` follows the dependency's, so that no task has to look at all of its dependencies.
create table dependencies (
    task_id    uuid not null references tasks,
    depends_on uuid not null references tasks check (depends_on <> task_id),
    status     text not null check (status in ('OPEN', 'DONE', 'CANCELLED')),
    primary key (task_id, depends_on)
);
create index dependencies_unmet on dependencies (task_id, status) where status <> 'DONE';
create index dependencies_awaiting on dependencies (depends_on) where status = 'OPEN';

-- Work of others that a task's workspace must take in.
create table merges (
    id        bigint generated always as identity primary key,
    task_id   uuid references tasks,
    -- For a subagent's work, when its parent has no task of its own.
    execution_id uuid check ((execution_id is null) <> (task_id is null)),
    source    text not null check (source in ('dependency', 'child', 'branch', 'subagent')),
    -- The task, the branch or the subagent's name.
    origin    text not null,
    commit    text not null,
    -- Null until it is merged.
    conflicts text[],
    unique (task_id, commit)
);
create index merges_pending on merges (task_id, id) where conflicts is null;
create index merges_by_execution on merges (execution_id) where execution_id is not null;

-- A task to look at again. With `spread`, it has changed and its relatives are the ones to look at.
-- This is how one task's change reaches another without a transaction that locks both.
create table nudges (
    id         bigint generated always as identity primary key,
    task_id    uuid not null,
    spread     boolean not null,
    not_before timestamptz not null default now()
);

-- Limits that a tree of tasks shares, or an execution without a task.
create table budgets (
    id     uuid primary key,
    limits json not null
);

-- Connections add to different shards, so that they seldom queue on one row. Time between replies has no model.
create table daily_spend (
    project_id uuid not null,
    day        date not null,
    model      text not null,
    shard      integer not null,
    steps      bigint not null,
    tokens     bigint not null,
    nano_usd   bigint not null,
    unpriced   boolean not null,
    active_ms  bigint not null,
    primary key (project_id, day, model, shard)
) with (fillfactor = 50);

create table daily_top_ups (
    project_id uuid not null references projects,
    day        date not null,
    added      json not null
);
create index daily_top_ups_by_day on daily_top_ups (project_id, day);

-- Kept until a wait takes it.
create table signals (
    id      bigint generated always as identity primary key,
    task_id uuid not null references tasks,
    name    text not null,
    value   json not null,
    sent_by text not null
);
create index signals_by_name on signals (task_id, name, id);

-- A step changes no indexed column, and the page has room, so its update is HOT. Each claim walks over the
-- dead entries at the head of the queue's index, so that is vacuumed long before a fifth of the table is dead.
create table executions (
    id            uuid primary key,
    project_id    uuid not null,
    session_id    uuid not null,
    task_id       uuid,
    status        text not null check (status in ('READY', 'RUNNING', 'WAITING', 'DONE', 'FAILED', 'CANCELLED')),
    reason        json,
    priority      smallint not null,
    -- Of a subagent: the execution that started it, and the first of that line. It has their task.
    parent_id     uuid,
    root_id       uuid check ((root_id is null) = (parent_id is null)),
    is_background boolean not null default false,
    -- Its parent has been told how it ended.
    is_reported   boolean not null default false,
    -- Set if other sessions have its workspace too.
    shared_workspace uuid,
    -- The conversation of a channel whose webhook gets its reply.
    reply_to      json,
    -- Its agent and model, which with its project make up its queue.
    lane          text not null,
    budget_id     uuid,
    -- Without `auto_resume`, each slice has to be asked for.
    auto_resume   boolean not null,
    may_run       boolean not null,
    -- When it may be claimed. Null while an earlier execution of its session is unfinished.
    ready_at      timestamptz,
    worker_id     uuid,
    fence         bigint not null default 0,
    -- The host that has its files, and whether it has processes there too.
    host_id       uuid,
    has_processes boolean not null default false,
    -- The last journal position that a worker of it wrote.
    last_seq      integer not null default 0,
    -- The length of its session's journal when it was last given a message.
    asked_at_seq  integer not null default 0,
    has_mail      boolean not null default false,
    -- Workers that died holding it, and slices that broke off, since it last made progress.
    crashes       integer not null default 0,
    faults        integer not null default 0,
    slices        integer not null default 0,
    -- A slice has broken off since then, so the files may hold a change that the journal lacks.
    was_interrupted boolean not null default false,
    steps         bigint not null default 0,
    input_tokens  bigint not null default 0,
    output_tokens bigint not null default 0,
    cached_tokens bigint not null default 0,
    estimated     boolean not null default false,
    nano_usd      bigint not null default 0,
    unpriced      boolean not null default false,
    active_ms     bigint not null default 0,
    output        text,
    created_by    text not null,
    created_at    timestamptz not null default clock_timestamp(),
    ended_at      timestamptz,
    check ((worker_id is not null) = (status = 'RUNNING')),
    check ((ended_at is not null) = (status in ('DONE', 'FAILED', 'CANCELLED'))),
    check (ready_at is not null or status in ('READY', 'CANCELLED'))
) with (fillfactor = 70, vacuum_index_cleanup = on,
        autovacuum_vacuum_threshold = 5000, autovacuum_vacuum_scale_factor = 0.005);
create index executions_ready on executions (project_id, lane, priority desc, ready_at)
    where status = 'READY' and ready_at is not null and may_run;
create index executions_by_budget on executions (budget_id) where budget_id is not null;
create index executions_crashed on executions (id) where status = 'READY' and crashes > 0;
create index executions_running on executions (worker_id) where worker_id is not null;
create index executions_by_session on executions (session_id, created_at);
create unique index executions_one_per_session on executions (session_id) where ended_at is null and ready_at is not null;
create index executions_by_task on executions (task_id) where task_id is not null;
create index executions_by_root on executions (root_id) where root_id is not null;
create index executions_unreported on executions (parent_id) where parent_id is not null and not is_reported;
create index executions_sharing on executions (shared_workspace) where shared_workspace is not null and ended_at is null;

-- Entries for a journal that only the lease's holder may write. It moves them in between steps.
create table mail (
    id           bigint generated always as identity,
    execution_id uuid not null references executions,
    format       smallint not null,
    body         bytea not null,
    primary key (execution_id, id)
);

create table invocations (
    id           uuid primary key,
    execution_id uuid not null references executions,
    call_id      uuid not null,
    tool         text not null,
    arguments    json not null,
    effect       text not null check (effect in ('repeatable', 'confined', 'outside')),
    status       text not null check (status in ('STARTED', 'SUCCEEDED', 'FAILED', 'UNKNOWN')),
    host_id      uuid not null,
    folder       text not null,
    late_result  text,
    started_at   timestamptz not null default now(),
    ended_at     timestamptz,
    check ((ended_at is null) = (status in ('STARTED', 'UNKNOWN')))
);
create index invocations_by_execution on invocations (execution_id, started_at, id);
create index invocations_unsettled on invocations (execution_id) where ended_at is null;

create table waits (
    id            uuid primary key,
    project_id    uuid not null,
    execution_id  uuid not null references executions,
    task_id       uuid,
    kind          text not null check (kind in
        ('APPROVAL', 'USER_INPUT', 'EXTERNAL_EVENT', 'ASYNC_OPERATION', 'TIMER', 'RETRY', 'BUDGET', 'PAUSE', 'RECONCILIATION')),
    status        text not null check (status in ('OPEN', 'ANSWERED', 'EXPIRED', 'CANCELLED')),
    needs_person  boolean not null,
    -- The tool call that waits, if one does. The first of a call's waits to end closes the others.
    call_id       uuid,
    invocation_id uuid,
    deadline      timestamptz,
    request       json not null,
    answer        json,
    answered_by   text,
    created_at    timestamptz not null default clock_timestamp(),
    closed_at     timestamptz,
    check ((closed_at is null) = (status = 'OPEN')),
    check ((answer is not null) = (status = 'ANSWERED'))
);
create index waits_by_age on waits (created_at, id);
create index waits_by_status on waits (status, created_at, id);
create index waits_by_project on waits (project_id, created_at, id);
create index waits_by_task on waits (task_id) where task_id is not null;
create index waits_open on waits (execution_id) where status = 'OPEN';
create index waits_for_people on waits (created_at, id) where status = 'OPEN' and needs_person;
create index waits_for_people_by_project on waits (project_id, created_at, id) where status = 'OPEN' and needs_person;
create index waits_for_processes on waits (invocation_id)
    where status = 'OPEN' and kind = 'ASYNC_OPERATION' and invocation_id is not null;
create index waits_for_budget on waits (project_id) where status = 'OPEN' and kind = 'BUDGET';
create index waits_due on waits (deadline) where status = 'OPEN' and deadline is not null;

-- Sessions that share a workspace take turns. A turn lasts for a slice, and while a command of it runs;
-- but no background process keeps it for as long as a person may take.
create function is_anothers_turn(workspace uuid, execution uuid) returns boolean language sql stable
return exists (
    select from executions e
    where e.shared_workspace = workspace and e.ended_at is null and e.id <> execution
      and (e.status = 'RUNNING'
           or e.has_processes
              and not exists (select from waits where execution_id = e.id and status = 'OPEN' and (needs_person or kind = 'PAUSE'))
           or exists (select from invocations where execution_id = e.id and ended_at is null and status = 'STARTED')));

-- Work without a task is private to its session's user, and to the token that began it.
create function is_open_to(execution uuid, actor text) returns boolean language sql stable
return exists (
    select from executions e join sessions s on s.id = e.session_id left join executions root on root.id = e.root_id
    where e.id = execution and (e.task_id is not null or actor in (s.user_name, coalesce(root.created_by, e.created_by))));

create table submissions (
    id             uuid primary key,
    project_id     uuid not null,
    task_id        uuid not null references tasks,
    execution_id   uuid not null unique references executions,
    status         text not null check (status in
        ('CHECKING', 'AWAITING_REVIEW', 'AWAITING_COMPLETION', 'DELIVERING', 'ACCEPTED',
         'CHECKS_FAILED', 'CHANGES_REQUESTED', 'CONFLICTED', 'WITHDRAWN')),
    commit         text not null,
    -- What would land: the commit, or its merge with what has come since.
    candidate      text not null,
    base           text not null,
    summary        text not null,
    known_gaps     text[] not null,
    risks          text[] not null,
    cited          uuid[] not null,
    files          json not null,
    diff           bytea not null,
    diff_truncated boolean not null,
    -- Files that still hold the markers of a conflict.
    unresolved     text[] not null,
    completed_by   text,
    -- Chosen before the push, so that a repeat goes to the same place.
    branch         text,
    created_at     timestamptz not null default clock_timestamp(),
    updated_at     timestamptz not null default now()
);
create index submissions_by_age on submissions (created_at, id);
create index submissions_by_project on submissions (project_id, created_at, id);
create index submissions_by_task on submissions (task_id);
create index submissions_to_review on submissions (updated_at, id) where status in ('AWAITING_REVIEW', 'AWAITING_COMPLETION');
create index submissions_to_review_by_project on submissions (project_id, updated_at, id)
    where status in ('AWAITING_REVIEW', 'AWAITING_COMPLETION');
create unique index submissions_one_live on submissions (task_id)
    where status in ('CHECKING', 'AWAITING_REVIEW', 'AWAITING_COMPLETION', 'DELIVERING', 'ACCEPTED');

create table evidence (
    id           uuid primary key,
    project_id   uuid not null,
    task_id      uuid references tasks,
    execution_id uuid references executions,
    producer     text not null check (producer in ('agent', 'daemon', 'person', 'external')),
    summary      text not null,
    content      bytea not null,
    sha256       text not null,
    recorded_by  text not null,
    created_at   timestamptz not null default clock_timestamp(),
    check (execution_id is not null or producer in ('person', 'external'))
);
create index evidence_by_age on evidence (created_at, id);
create index evidence_by_project on evidence (project_id, created_at, id);
create index evidence_by_task on evidence (task_id) where task_id is not null;
create index evidence_by_execution on evidence (execution_id);

-- An attempt runs all of a submission's gates, in order, in one checkout. Every attempt is kept.
create table gates (
    id            uuid primary key,
    submission_id uuid not null references submissions,
    attempt       integer not null,
    position      integer not null,
    name          text not null,
    kind          text not null check (kind in ('rule', 'command', 'external')),
    run           text not null,
    commit        text not null,
    -- For a trusted system to post its result by.
    deadline      timestamptz,
    status        text not null check (status in ('PENDING', 'RUNNING', 'PASSED', 'FAILED', 'ERROR')),
    exit_code     integer,
    evidence_id   uuid references evidence,
    started_at    timestamptz,
    ended_at      timestamptz,
    unique (submission_id, attempt, position),
    check ((evidence_id is null) = (status in ('PENDING', 'RUNNING')))
);
create index gates_due on gates (deadline) where deadline is not null and evidence_id is null;

create table reviews (
    id            uuid primary key,
    submission_id uuid not null references submissions,
    verdict       text not null check (verdict in ('APPROVED', 'CHANGES_REQUESTED')),
    comment       text,
    -- Those on lines.
    comments      json not null default '[]',
    reviewer      text not null,
    created_at    timestamptz not null default clock_timestamp()
);
create index reviews_by_submission on reviews (submission_id);

-- What the daemon still has to do for a submission. A job is leased like an execution, and deleted when it ends.
create table jobs (
    id            uuid primary key,
    kind          text not null check (kind in ('gates', 'delivery')),
    project_id    uuid not null,
    task_id       uuid not null unique references tasks,
    submission_id uuid not null references submissions,
    ready_at      timestamptz not null default now(),
    worker_id     uuid,
    fence         bigint not null default 0,
    host_id       uuid,
    crashes       integer not null default 0,
    faults        integer not null default 0,
    -- For a pull request's CI to be green by.
    ci_deadline   timestamptz,
    -- The forge has sent word since the last look began.
    has_news      boolean not null default false
);
create index jobs_ready on jobs (project_id, ready_at) where worker_id is null;
create index jobs_running on jobs (worker_id) where worker_id is not null;

-- Messages for webhooks. Those of one queue go out in order.
create table outbox (
    id         uuid primary key default gen_random_uuid(),
    number     bigint generated always as identity,
    queue      uuid not null,
    -- A channel's name in the settings, or a notifier. With a foreign key, removing that could fail another's verb.
    target     text,
    notifier_id uuid check ((target is null) <> (notifier_id is null)),
    payload    text not null,
    attempts   integer not null default 0,
    not_before timestamptz not null default now()
);
create index outbox_by_queue on outbox (queue, number);

-- An event is written here with its change, and moved to `events` once that has committed. Numbering it
-- any earlier would let a slow transaction's event appear behind a reader's cursor.
create table unnumbered_events (
    id           bigint generated always as identity primary key,
    at           timestamptz not null default now(),
    project_id   uuid,
    task_id      uuid,
    execution_id uuid,
    actor        text,
    happened     json not null
);

create table events (
    id           bigint primary key,
    at           timestamptz not null,
    project_id   uuid,
    task_id      uuid,
    execution_id uuid,
    actor        text,
    happened     json not null
);
-- Without it, each poll of a quiet project's stream would read all that the others have done since.
create index events_by_project on events (project_id, id);
create index events_by_task on events (task_id, id) where task_id is not null;
