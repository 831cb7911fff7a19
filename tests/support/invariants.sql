-- No task is stranded.
select id from tasks t
where status not in ('PLANNED', 'BLOCKED', 'DONE', 'CANCELLED')
  and not exists (select from executions where task_id = t.id and ended_at is null)
  and not exists (select from jobs where task_id = t.id)
  and not exists (select from submissions where task_id = t.id and status = 'AWAITING_REVIEW');

-- A task's status follows its one unfinished execution.
select t.id from tasks t left join executions e on e.task_id = t.id and e.ended_at is null
where e.id <> t.execution_id or case t.status
    when 'ACTIVE' then e.status is null or e.status not in ('READY', 'RUNNING')
    when 'WAITING' then e.status is distinct from 'WAITING'
    else e.id is not null end;

-- An undecided submission is its task's latest, and the task is IN_REVIEW or BLOCKED.
select s.id from submissions s join tasks t on t.id = s.task_id
where s.status in ('CHECKING', 'AWAITING_REVIEW', 'DELIVERING')
  and (t.submission_id <> s.id or t.status not in ('IN_REVIEW', 'BLOCKED'));

-- A job is for a submission in the matching state.
select j.id from jobs j join submissions s on s.id = j.submission_id join tasks t on t.id = j.task_id
where t.status <> 'IN_REVIEW' or s.status <> case j.kind when 'gates' then 'CHECKING' else 'DELIVERING' end;

-- A gate without a result has a job to run it.
select id from gates g where evidence_id is null and not exists (select from jobs where submission_id = g.submission_id);

-- A submission goes past its checks only if the daemon saw each of them pass.
select s.id from submissions s join tasks t on t.id = s.task_id
where s.status in ('AWAITING_REVIEW', 'DELIVERING', 'ACCEPTED') and exists (
    select from json_array_elements(t.contract -> 'checks') c
    where not exists (
        select from gates g join evidence v on v.id = g.evidence_id
        where g.submission_id = s.id and g.name = c ->> 'name' and g.status = 'PASSED' and v.producer = 'daemon'
          and g.attempt = (select max(attempt) from gates where submission_id = s.id)));

-- A submission that needs a review is delivered only with an approval of its own.
select s.id from submissions s join tasks t on t.id = s.task_id
where s.status in ('DELIVERING', 'ACCEPTED') and (t.contract ->> 'review')::bool
  and not exists (select from reviews where submission_id = s.id and verdict = 'APPROVED');

-- A task is DONE exactly when its latest submission is accepted, and then it has its branch.
select t.id from tasks t join sessions x on x.id = t.session_id left join submissions s on s.id = t.submission_id
where (t.status = 'DONE') <> (s.status is not distinct from 'ACCEPTED')
   or t.status = 'DONE' and (t.branch is null) <> (x.repo is null);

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

-- A lease belongs to a registered worker.
select id from (select id, worker_id from executions union all select id, worker_id from jobs) l
where worker_id is not null and not exists (select from workers where id = l.worker_id);

-- A journal is numbered from 1 without gaps.
select session_id from journal group by session_id having min(seq) <> 1 or max(seq) <> count(*);

-- Events are numbered from 1 without gaps.
select max(id) from events having max(id) <> count(*);

-- Every head and every submitted commit can be rebuilt from the packs.
select c.commit from (
    select id as workspace_id, head as commit from workspaces
    union select workspace_id, parent from packs
    union select x.workspace_id, s.commit from submissions s join tasks t on t.id = s.task_id join sessions x on x.id = t.session_id
) c join workspaces w on w.id = c.workspace_id
where c.commit <> w.base and not exists (select from packs where workspace_id = w.id and commit = c.commit);

-- Evidence has the hash of its content.
select id from evidence where sha256 <> encode(sha256(content), 'hex');
