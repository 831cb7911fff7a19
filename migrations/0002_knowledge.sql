-- A fact, a decision or a piece of evidence belongs to its own `task_id` or, if that is null, to the task of
-- its execution, which may have come by one after the record was made.

create table attachments (
    evidence_id uuid not null references evidence,
    number      integer not null,
    name        text not null,
    content     bytea not null,
    sha256      text not null generated always as (encode(sha256(content), 'hex')) stored,
    primary key (evidence_id, number)
);

create table facts (
    id             uuid primary key,
    project_id     uuid not null,
    task_id        uuid references tasks,
    execution_id   uuid references executions,
    status         text not null check (status in ('VALID', 'INVALIDATED')),
    statement      text not null,
    evidence       uuid[] not null,
    recorded_by    text not null,
    created_at     timestamptz not null default clock_timestamp(),
    reason         text,
    superseded_by  uuid references facts,
    invalidated_by text,
    invalidated_at timestamptz,
    check (num_nulls(reason, invalidated_by, invalidated_at) = case status when 'VALID' then 3 else 0 end),
    check (superseded_by is null or status = 'INVALIDATED')
);
create index facts_by_age on facts (created_at, id);
create index facts_by_project on facts (project_id, created_at, id);
create index facts_by_task on facts (task_id) where task_id is not null;
create index facts_by_execution on facts (execution_id);

create table decisions (
    id           uuid primary key,
    project_id   uuid not null,
    task_id      uuid references tasks,
    execution_id uuid not null references executions,
    status       text not null check (status in ('PROPOSED', 'ACCEPTED', 'REJECTED')),
    title        text not null,
    choice       text not null,
    rationale    text not null,
    alternatives text[] not null,
    proposed_by  text not null,
    created_at   timestamptz not null default clock_timestamp(),
    comment      text,
    judged_by    text,
    judged_at    timestamptz,
    check (num_nulls(judged_by, judged_at) = case status when 'PROPOSED' then 2 else 0 end),
    check (comment is null or status <> 'PROPOSED')
);
create index decisions_by_age on decisions (created_at, id);
create index decisions_by_project on decisions (project_id, created_at, id);
create index decisions_by_task on decisions (task_id) where task_id is not null;
create index decisions_by_execution on decisions (execution_id);
create index decisions_proposed on decisions (created_at, id) where status = 'PROPOSED';

-- What is remembered for one user of a project. Notes are only ever added, and a job merges them into `text`.
create table memories (
    project_id uuid not null,
    user_name  text not null,
    text       text not null default '',
    merged_at  timestamptz not null default now(),
    primary key (project_id, user_name)
);

create table memory_notes (
    id         uuid primary key,
    project_id uuid not null,
    user_name  text not null,
    text       text not null,
    is_merged  boolean not null default false,
    created_at timestamptz not null default clock_timestamp()
);
create index memory_notes_by_age on memory_notes (project_id, user_name, created_at);
create index memory_notes_by_words on memory_notes using gin (to_tsvector('english', text));

-- How far a journal has been read for things to remember.
create table memory_marks (
    session_id   uuid primary key,
    read_through integer not null
);

-- With a session, to read its journal; without one, to merge the notes. A job is leased while its worker lives.
create table memory_jobs (
    id           bigint generated always as identity primary key,
    project_id   uuid not null,
    user_name    text not null,
    session_id   uuid,
    -- Its agent does the job, and it is charged for it.
    execution_id uuid not null,
    not_before   timestamptz not null,
    -- It was asked for again while it ran.
    is_renewed   boolean not null default false,
    attempts     integer not null default 0,
    worker_id    uuid,
    fence        bigint not null default 0,
    unique nulls not distinct (project_id, user_name, session_id)
);
create index memory_jobs_due on memory_jobs (not_before);
