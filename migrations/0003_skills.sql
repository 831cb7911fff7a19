-- Each row is one version of a skill. Only its status and its judge ever change.
create table skills (
    id           uuid primary key,
    project_id   uuid not null,
    name         text not null,
    description  text not null,
    status       text not null check (status in ('DRAFT', 'ACTIVE', 'RETIRED')),
    content      text not null,
    files        jsonb not null,
    proposed_by  text not null,
    execution_id uuid references executions,
    created_at   timestamptz not null default clock_timestamp(),
    judged_by    text,
    judged_at    timestamptz,
    check (num_nulls(judged_by, judged_at) = case status when 'DRAFT' then 2 else 0 end)
);
create index skills_by_age on skills (created_at, id);
create unique index skills_in_use on skills (project_id, name) where status = 'ACTIVE';
create index skills_drafted on skills (created_at, id) where status = 'DRAFT';
