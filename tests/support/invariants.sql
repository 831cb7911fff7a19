-- No task is stranded.
select id from tasks t
where status not in ('PLANNED', 'BLOCKED', 'DONE', 'CANCELLED')
  and not exists (select from executions where task_id = t.id and ended_at is null)
  and not exists (select from jobs where task_id = t.id)
  and not exists (select from submissions where task_id = t.id and status in ('AWAITING_REVIEW', 'AWAITING_COMPLETION'))
  and not exists (select from gates where submission_id = t.submission_id and kind = 'external' and status = 'PENDING')
  and not exists (select from dependencies where task_id = t.id and status = 'OPEN')
  and not exists (select from nudges);

-- A started task stays PLANNED only for an open dependency.
select id from tasks t
where status = 'PLANNED' and is_started and not exists (select from nudges)
  and not exists (select from dependencies where task_id = t.id and status = 'OPEN');

-- An edge follows its dependency, a child its cancelled parent, and a wait its tasks.
select d.task_id from dependencies d join tasks t on t.id = d.depends_on
where d.status <> case when t.status in ('DONE', 'CANCELLED') then t.status else 'OPEN' end and not exists (select from nudges)
union all select c.id from tasks c join tasks p on p.id = c.parent_id
where p.status = 'CANCELLED' and c.status not in ('DONE', 'CANCELLED') and not exists (select from nudges)
union all select w.task_id from waits w
where w.status = 'OPEN' and w.kind = 'ASYNC_OPERATION' and w.invocation_id is null and not exists (select from nudges)
  and not exists (select from json_array_elements_text(w.request -> 'tasks') x join tasks t on t.id = x::uuid where t.status not in ('DONE', 'CANCELLED'));

-- An unfinished task with a cancelled dependency is BLOCKED.
select t.id from tasks t join dependencies d on d.task_id = t.id
where d.status = 'CANCELLED' and t.status not in ('BLOCKED', 'DONE', 'CANCELLED') and not exists (select from nudges);

-- A DONE task has no unfinished child, no unmet dependency and no child's work left to merge.
select id from tasks t
where status = 'DONE' and (exists (select from tasks where parent_id = t.id and status not in ('DONE', 'CANCELLED'))
    or exists (select from dependencies where task_id = t.id and status <> 'DONE')
    or exists (select from merges where task_id = t.id and source = 'child' and conflicts is null));

-- What the days have spent is what the executions have.
select project_id from (select project_id, steps, nano_usd from daily_spend union all select project_id, -steps, -nano_usd from executions) s
group by project_id having sum(steps) <> 0 or sum(nano_usd) <> 0;

-- A task's status follows its one unfinished execution.
select t.id from tasks t left join executions e on e.task_id = t.id and e.ended_at is null and e.parent_id is null
where e.id <> t.execution_id or case t.status
    when 'ACTIVE' then e.status is null or e.status not in ('READY', 'RUNNING')
    when 'WAITING' then e.status is distinct from 'WAITING'
    else e.id is not null end;

-- An undecided submission is its task's latest, and the task is IN_REVIEW or BLOCKED.
select s.id from submissions s join tasks t on t.id = s.task_id
where s.status in ('CHECKING', 'AWAITING_REVIEW', 'AWAITING_COMPLETION', 'DELIVERING')
  and (t.submission_id <> s.id or t.status not in ('IN_REVIEW', 'BLOCKED'));

-- A job is for a submission in the matching state.
select j.id from jobs j join submissions s on s.id = j.submission_id join tasks t on t.id = j.task_id
where t.status <> 'IN_REVIEW' or s.status <> case j.kind when 'gates' then 'CHECKING' else 'DELIVERING' end;

-- A gate without a result has a job to run it.
select id from gates g where kind <> 'external' and evidence_id is null and not exists (select from jobs where submission_id = g.submission_id);

-- A submission goes past its checks only if the daemon saw each of them pass.
select s.id from submissions s join tasks t on t.id = s.task_id
where s.status in ('AWAITING_REVIEW', 'AWAITING_COMPLETION', 'DELIVERING', 'ACCEPTED') and exists (
    select from json_array_elements(t.contract -> 'checks') c
    where not exists (
        select from gates g join evidence v on v.id = g.evidence_id
        where g.submission_id = s.id and g.name = c ->> 'name' and g.status = 'PASSED' and v.producer = 'daemon' and g.commit = s.candidate
          and g.attempt = (select max(attempt) from gates where submission_id = s.id)));

-- A submission that needs a review is delivered only with an approval of its own.
select s.id from submissions s join tasks t on t.id = s.task_id
where s.status in ('DELIVERING', 'ACCEPTED') and (t.contract ->> 'review')::bool
  and not exists (select from reviews where submission_id = s.id and verdict = 'APPROVED');

-- A task is DONE exactly when its latest submission is accepted, and then it has its branch.
select t.id from tasks t join sessions x on x.id = t.session_id left join submissions s on s.id = t.submission_id
where (t.status = 'DONE') <> (s.status is not distinct from 'ACCEPTED')
   or t.status = 'DONE' and (t.branch is null) <> (x.repo is null or t.parent_id is not null);

-- A DONE task has no call whose result is open.
select t.id from tasks t join executions e on e.task_id = t.id join invocations i on i.execution_id = e.id
where t.status = 'DONE' and i.ended_at is null;

-- A WAITING execution has an open wait.
select id from executions e
where status = 'WAITING' and not exists (select from waits where execution_id = e.id and status = 'OPEN');

-- A finished execution has no open wait but a reconciliation.
select w.id from waits w join executions e on e.id = w.execution_id
where w.status = 'OPEN' and w.kind <> 'RECONCILIATION' and e.ended_at is not null;

-- A call is UNKNOWN exactly while a person is being asked about it.
select id from invocations i
where (status = 'UNKNOWN') <> exists (select from waits where invocation_id = i.id and kind = 'RECONCILIATION' and status = 'OPEN');

-- Mail is flagged, and is never left with a finished execution.
select e.id from executions e join mail m on m.execution_id = e.id where not e.has_mail or e.ended_at is not null;

-- A queued execution has one ahead of it.
select id from executions e
where ended_at is null and ready_at is null
  and not exists (select from executions where session_id = e.session_id and ended_at is null and ready_at is not null);

-- A lease belongs to a registered worker, or to a claim that will expire.
select id from (select id, worker_id from executions union all select id, worker_id from jobs) l
where worker_id is not null and not exists (select from workers where id = l.worker_id)
  and not exists (select from claims where id = l.worker_id and status = 'HELD');

-- An execution that runs by itself is left alone by the workers only while it can be claimed.
select id from executions e
where status = 'READY' and auto_resume and not may_run and not exists (select from offers where execution_id = e.id and is_open);

-- A journal is numbered from 1 without gaps.
select session_id from journal group by session_id having min(seq) <> 1 or max(seq) <> count(*);

-- Events are numbered from 1 without gaps, until retention has run.
select max(id) from events having max(id) <> count(*) and not exists (select from sessions where journal_removed_at is not null);

-- Every head and every submitted commit can be rebuilt from the packs.
select commit from (select head as commit from workspaces where removed_at is null union select parent from packs
    union select candidate from submissions u join tasks t on t.id = u.task_id join sessions s on s.id = t.session_id
    where not exists (select from workspaces where id = s.workspace_id and removed_at is not null)) c
where not exists (select from packs where commit = c.commit) and not exists (select from workspaces where origin = c.commit);

-- Evidence has the hash of its content.
select id from evidence where sha256 <> encode(sha256(content), 'hex');

-- A workspace has one writer at a time.
select s.workspace_id from executions e join sessions s on s.id = e.session_id where e.status = 'RUNNING' group by 1 having count(*) > 1;

-- An execution is DONE only once it has heard from all of its subagents.
select p.id from executions p join executions c on c.parent_id = p.id where p.status = 'DONE' and not c.is_reported;
