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
