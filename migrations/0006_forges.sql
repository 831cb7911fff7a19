-- Where notifications go. Sending needs the URL and the secret as they are, so they cannot be hashed.
create table notifiers (
    id           uuid primary key,
    -- Null for all projects.
    project_id   uuid references projects,
    format       text not null check (format in ('webhook', 'slack', 'ntfy')),
    url          text not null,
    secret       text not null,
    created_by   text not null,
    created_at   timestamptz not null default clock_timestamp(),
    last_sent_at timestamptz,
    -- Why the last try failed, if it did.
    failure      text
);

-- A task's latest pull request.
create table pull_requests (
    task_id    uuid primary key references tasks,
    -- `owner/name`, in lower case.
    repository text not null,
    number     bigint not null,
    url        text not null,
    -- Its task has been BLOCKED for its closing.
    was_closed boolean not null default false,
    -- The reviews and comments that the agent has been given.
    heard      text[] not null default '{}'
);
