-- What the daemon has made ready of a task whose agent is a client outside it.
create table offers (
    task_id      uuid primary key references tasks,
    execution_id uuid not null references executions,
    -- The commit that the client's work must descend from, and the snapshot that has the same files.
    start        text not null,
    head         text not null,
    -- What the repository lacks of `start`.
    bundle       bytea,
    is_open      boolean not null default false
);
create index offers_open on offers (execution_id) where is_open;

-- A client's lease. While it is HELD, its id is its execution's `worker_id`.
create table claims (
    id           uuid primary key,
    execution_id uuid not null references executions,
    fence        bigint not null,
    holder       text not null,
    status       text not null check (status in ('HELD', 'HANDED_IN', 'RETURNED', 'RELEASED', 'EXPIRED', 'LOST')),
    seconds      integer not null,
    expires_at   timestamptz not null,
    start        text not null,
    -- The last journal position that the client was shown.
    heard_seq    integer not null,
    commit       text check (commit is not null or status <> 'HANDED_IN'),
    bundle       bytea,
    account      json,
    is_imported  boolean not null default false,
    why_returned text
);
create index claims_by_execution on claims (execution_id);
create index claims_due on claims (expires_at) where status = 'HELD';
create unique index claims_handed_in on claims (execution_id) where status = 'HANDED_IN';
