-- Documents are `json`, not `jsonb`, which rejects NUL and reorders keys. Nothing queries inside them.
-- Rows that are written at every step or every run have no foreign key to a shared row: each insert
-- would lock that row.

create table projects (
    id         uuid primary key,
    name       text not null unique,
    repo       json,
    contract   json,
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
    created_at   timestamptz not null default now()
);
create index sessions_by_workspace on sessions (workspace_id);

create table journal (
    at         timestamptz not null default now(),
    session_id uuid not null,
    seq        integer not null,
    format     smallint not null,
    body       bytea not null,
    primary key (session_id, seq)
);

-- A row appears when the files are first needed.
create table workspaces (
    id      uuid primary key,
    base    text not null,
    -- The snapshot that matches the journal.
    head    text not null,
    -- The host that last had the files.
    host_id uuid not null
);

-- The git objects that `commit` has and `parent` lacks, in pieces.
create table packs (
    workspace_id uuid not null references workspaces,
    commit       text not null,
    piece        integer not null,
    parent       text not null,
    bytes        bytea not null,
    primary key (workspace_id, commit, piece)
);
alter table packs alter bytes set storage external;

create table tasks (
    id            uuid primary key,
    project_id    uuid not null,
    session_id    uuid not null unique references sessions,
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
    created_by    text not null,
    created_at    timestamptz not null default clock_timestamp(),
    updated_at    timestamptz not null default now(),
    check (reason is not null or status in ('ACTIVE', 'DONE')),
    check (branch is null or status = 'DONE')
);
create index tasks_by_age on tasks (created_at, id);
create index tasks_by_project on tasks (project_id, created_at, id);
create index tasks_by_status on tasks (status, created_at, id);
create index tasks_blocked on tasks (updated_at, id) where status = 'BLOCKED';

-- A step changes no indexed column, and the page has room, so its update is HOT.
create table executions (
    id            uuid primary key,
    project_id    uuid not null,
    session_id    uuid not null,
    task_id       uuid,
    status        text not null check (status in ('READY', 'RUNNING', 'WAITING', 'DONE', 'FAILED', 'CANCELLED')),
    reason        json,
    priority      smallint not null,
    -- When it may be claimed. Null while an earlier execution of its session is unfinished.
    ready_at      timestamptz,
    worker_id     uuid,
    fence         bigint not null default 0,
    -- The host that has its files, and whether it has processes there too.
    host_id       uuid,
    has_processes boolean not null default false,
    -- The last journal position that a worker of it wrote.
    last_seq      integer not null default 0,
    has_mail      boolean not null default false,
    -- Workers that died holding it, and slices that broke off, since it last made progress.
    crashes       integer not null default 0,
    faults        integer not null default 0,
    slices        integer not null default 0,
    steps         bigint not null default 0,
    input_tokens  bigint not null default 0,
    output_tokens bigint not null default 0,
    estimated     boolean not null default false,
    output        text,
    created_by    text not null,
    created_at    timestamptz not null default clock_timestamp(),
    ended_at      timestamptz,
    check ((worker_id is not null) = (status = 'RUNNING')),
    check ((ended_at is not null) = (status in ('DONE', 'FAILED', 'CANCELLED'))),
    check (ready_at is not null or status in ('READY', 'CANCELLED'))
) with (fillfactor = 70);
create index executions_ready on executions (priority desc, ready_at) where status = 'READY' and ready_at is not null;
create index executions_crashed on executions (id) where status = 'READY' and crashes > 0;
create index executions_running on executions (worker_id) where worker_id is not null;
create index executions_by_session on executions (session_id, created_at);
create unique index executions_one_per_session on executions (session_id) where ended_at is null and ready_at is not null;
create index executions_by_task on executions (task_id) where task_id is not null;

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
    kind          text not null check (kind in ('APPROVAL', 'ASYNC_OPERATION', 'RECONCILIATION')),
    status        text not null check (status in ('OPEN', 'ANSWERED', 'EXPIRED', 'CANCELLED')),
    needs_person  boolean not null,
    invocation_id uuid,
    request       json not null,
    answer        json,
    answered_by   text,
    created_at    timestamptz not null default clock_timestamp(),
    closed_at     timestamptz,
    check ((closed_at is null) = (status = 'OPEN')),
    check ((answer is not null) = (status = 'ANSWERED'))
);
create index waits_by_age on waits (created_at, id);
create index waits_by_task on waits (task_id) where task_id is not null;
create index waits_open on waits (execution_id) where status = 'OPEN';
create index waits_for_people on waits (created_at, id) where status = 'OPEN' and needs_person;
create index waits_for_processes on waits (invocation_id) where status = 'OPEN' and kind = 'ASYNC_OPERATION';

create table submissions (
    id             uuid primary key,
    project_id     uuid not null,
    task_id        uuid not null references tasks,
    execution_id   uuid not null unique references executions,
    status         text not null check (status in
        ('CHECKING', 'AWAITING_REVIEW', 'DELIVERING', 'ACCEPTED', 'CHECKS_FAILED', 'CHANGES_REQUESTED', 'WITHDRAWN')),
    commit         text not null,
    base           text not null,
    summary        text not null,
    known_gaps     text[] not null,
    risks          text[] not null,
    cited          uuid[] not null,
    files          json not null,
    diff           bytea not null,
    diff_truncated boolean not null,
    -- Chosen before the push, so that a repeat goes to the same place.
    branch         text,
    created_at     timestamptz not null default clock_timestamp(),
    updated_at     timestamptz not null default now()
);
create index submissions_by_age on submissions (created_at, id);
create index submissions_by_task on submissions (task_id);
create index submissions_to_review on submissions (updated_at, id) where status = 'AWAITING_REVIEW';
create unique index submissions_one_live on submissions (task_id)
    where status in ('CHECKING', 'AWAITING_REVIEW', 'DELIVERING', 'ACCEPTED');

create table evidence (
    id           uuid primary key,
    project_id   uuid not null,
    execution_id uuid not null references executions,
    producer     text not null check (producer in ('agent', 'daemon')),
    summary      text not null,
    content      bytea not null,
    sha256       text not null,
    created_at   timestamptz not null default clock_timestamp()
);

-- An attempt runs all of a submission's gates, in order, in one checkout. Every attempt is kept.
create table gates (
    id            uuid primary key,
    submission_id uuid not null references submissions,
    attempt       integer not null,
    position      integer not null,
    name          text not null,
    run           text not null,
    status        text not null check (status in ('PENDING', 'RUNNING', 'PASSED', 'FAILED', 'ERROR')),
    exit_code     integer,
    evidence_id   uuid references evidence,
    started_at    timestamptz,
    ended_at      timestamptz,
    unique (submission_id, attempt, position),
    check ((evidence_id is null) = (status in ('PENDING', 'RUNNING')))
);

create table reviews (
    id            uuid primary key,
    submission_id uuid not null references submissions,
    verdict       text not null check (verdict in ('APPROVED', 'CHANGES_REQUESTED')),
    comment       text,
    reviewer      text not null,
    created_at    timestamptz not null default clock_timestamp()
);
create index reviews_by_submission on reviews (submission_id);

-- What the daemon still has to do for a submission. A job is leased like an execution, and deleted when it ends.
create table jobs (
    id            uuid primary key,
    kind          text not null check (kind in ('gates', 'delivery')),
    task_id       uuid not null unique references tasks,
    submission_id uuid not null references submissions,
    ready_at      timestamptz not null default now(),
    worker_id     uuid,
    fence         bigint not null default 0,
    host_id       uuid,
    crashes       integer not null default 0,
    faults        integer not null default 0
);
create index jobs_ready on jobs (ready_at) where worker_id is null;
create index jobs_running on jobs (worker_id) where worker_id is not null;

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
create index events_by_task on events (task_id, id) where task_id is not null;
