-- Notes who makes each write that needs a lease, and who holds that lease. A writer is known by the
-- application_name of its connection and a holder by the worker that the row names. No fence is read.

create schema audit;

create table audit.writes (what text not null, subject uuid not null, writer text not null, holder text);

-- One row for each lease on an execution, with the replies that its session had at its start and its end.
create table audit.leases (
    session_id uuid not null,
    worker     text not null,
    first_turn bigint not null,
    last_turn  bigint,
    was_taken  boolean not null default false
);
create index on audit.leases (session_id);

create function audit.note(what text, subject uuid, holder uuid) returns void language sql as $$
    insert into audit.writes
    values (what, subject, current_setting('application_name'), (select application_name from workers where id = holder))
$$;

create function audit.holder(session uuid) returns uuid language sql as $$
    select worker_id from executions where session_id = session and worker_id is not null
$$;

create function audit.kind(body bytea) returns text language sql as $$
    select split_part(encode(substr(body, 1, 24), 'escape'), '"', 2)
$$;

create function audit.replies(session uuid) returns bigint language sql as $$
    select count(*) from journal where session_id = session and audit.kind(body) = 'reply'
$$;

create function audit.journal() returns trigger language plpgsql as $$
declare holder uuid := audit.holder(new.session_id);
begin
    -- While no lease is out, a person's verbs write these kinds.
    if holder is not null or audit.kind(new.body) not in ('input', 'wait_answered', 'call_ended') then
        perform audit.note('journal entry', new.session_id, holder);
    end if;
    return null;
end $$;
create trigger audit after insert on journal for each row execute function audit.journal();

create function audit.executions() returns trigger language plpgsql as $$
declare
    -- A cancel, an eviction and a worker's signing off all take a lease away.
    is_taken boolean := new.status = 'CANCELLED'
        or old.worker_id is not null and not exists (select from workers where id = old.worker_id);
    is_given_up boolean := old.worker_id is not null and new.worker_id is distinct from old.worker_id;
begin
    if new.last_seq <> old.last_seq then
        perform audit.note('append', new.session_id, old.worker_id);
    end if;
    if not is_taken and (is_given_up or new.status <> old.status and new.status in ('WAITING', 'DONE', 'FAILED')) then
        perform audit.note('end of a slice', new.session_id, old.worker_id);
    end if;
    if is_given_up then
        update audit.leases set last_turn = audit.replies(session_id), was_taken = is_taken
        where session_id = new.session_id and last_turn is null;
    end if;
    if new.worker_id is not null and new.worker_id is distinct from old.worker_id then
        insert into audit.leases select new.session_id, name, audit.replies(new.session_id) from workers where id = new.worker_id;
    end if;
    return null;
end $$;
create trigger audit after update on executions for each row execute function audit.executions();

create function audit.workspaces() returns trigger language plpgsql as $$
begin
    perform audit.note('workspace', id, audit.holder(id)) from sessions where workspace_id = new.id;
    return null;
end $$;
create trigger audit after insert or update on workspaces for each row execute function audit.workspaces();

create function audit.invocations() returns trigger language plpgsql as $$
begin
    perform audit.note('intent', session_id, worker_id) from executions where id = new.execution_id;
    return null;
end $$;
create trigger audit after insert on invocations for each row execute function audit.invocations();

create function audit.gates() returns trigger language plpgsql as $$
begin
    perform audit.note('gate', new.id, (select worker_id from jobs where submission_id = new.submission_id));
    return null;
end $$;
create trigger audit after update on gates for each row when (new.status <> 'ERROR') execute function audit.gates();

create function audit.jobs() returns trigger language plpgsql as $$
begin
    if (case tg_op
        when 'DELETE' then old.kind = 'delivery' and exists (select from submissions where id = old.submission_id and status = 'ACCEPTED')
        else new.worker_id is distinct from old.worker_id and exists (select from workers where id = old.worker_id)
    end) then
        perform audit.note('end of a job', old.id, old.worker_id);
    end if;
    return null;
end $$;
-- Only at the commit does it show whether a job was finished or called off.
create constraint trigger audit after update or delete on jobs initially deferred for each row execute function audit.jobs();
