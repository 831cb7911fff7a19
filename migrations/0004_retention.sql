-- How retention finds what it may remove.
create index packs_by_workspace on packs (workspace_id) where piece = 0;
create index packs_by_parent on packs (parent) where piece = 0;

-- All that the session was a part of has ended, none of it after `since`, and nothing of it is in question.
create function is_at_rest(session uuid, since timestamptz) returns boolean language sql stable
return exists (select from sessions where id = session and created_at <= since)
    and not exists (select from memory_jobs where session_id = session)
    and not exists (
        select from tasks own join tasks t on t.id in (own.id, own.root_id)
        where own.id = any(array(
                select id from tasks where session_id = session
                union all select task_id from executions where session_id = session))
          and (t.status not in ('DONE', 'CANCELLED') or t.updated_at > since))
    and not exists (
        select from executions own join executions e on e.id in (own.id, own.root_id)
        where own.session_id = session and (
            coalesce(e.ended_at > since, true)
            or exists (select from invocations where execution_id = e.id and ended_at is null)));

-- The last work on these files is on a branch of a repository. A task without one has no other copy.
create function is_delivered(workspace uuid) returns boolean language sql stable
return coalesce((
    select e.status = 'DONE' and t.status = 'DONE' and root.branch is not null and s.scope in ('task', 'session')
    from sessions s join executions e on e.session_id = s.id
    left join tasks t on t.id = e.task_id left join tasks root on root.id = t.root_id
    where s.workspace_id = workspace
    order by e.parent_id is null desc, e.created_at desc limit 1), false);
