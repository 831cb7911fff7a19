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

-- A letter is for a channel or for a notifier. With a foreign key, removing a notifier could fail another's verb.
alter table outbox
    alter target drop not null,
    add notifier_id uuid,
    add check ((target is null) <> (notifier_id is null));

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

alter table jobs
    -- For a pull request's CI to be green by.
    add ci_deadline timestamptz,
    -- The forge has sent word since the last look began.
    add has_news boolean not null default false;
