-- $1 tasks. Half are in the project p0, a quarter in p1, and so on, so the last projects have next to none.
with made as (
    insert into projects (id, name) select gen_random_uuid(), 'p' || n from generate_series(0, 19) n returning id, name),
past as (
    select i, at, md5(i::text)::uuid as task,
           (lpad(to_hex((extract(epoch from at) * 1000)::bigint), 12, '0') || left(md5(i::text), 20))::uuid as id,
           (array(select id from made order by length(name), name))[least(round(ln(i & -i) / ln(2))::int, 19) + 1] as project_id,
           case i % 101 when 0 then 'BLOCKED' when 1 then 'IN_REVIEW' when 2 then 'WAITING' when 3 then 'CANCELLED' else 'DONE' end as status
    from generate_series(1, $1) i, lateral (select now() - make_interval(secs => $1 - i + 1) as at) t),
opened as (
    insert into sessions (id, project_id, agent, user_name, workspace_id, created_at)
    select id, project_id, 'default', 'admin', id, at from past),
ran as (
    insert into executions (id, project_id, session_id, task_id, status, priority, lane, auto_resume, may_run, ready_at,
                            created_by, created_at, ended_at)
    select id, project_id, id, task, case status when 'WAITING' then status else 'DONE' end, 0, E'default\n', true, true, at,
           'admin', at, case when status <> 'WAITING' then at end
    from past),
submitted as (
    insert into submissions (id, project_id, task_id, execution_id, status, commit, candidate, base, summary, known_gaps, risks,
                             cited, files, diff, diff_truncated, unresolved, created_at, updated_at)
    select task, project_id, task, id, case status when 'DONE' then 'ACCEPTED' else 'AWAITING_REVIEW' end, '0', '0', '0', 'Done.',
           '{}', '{}', '{}', '[]', '', false, '{}', at, at
    from past where status in ('DONE', 'IN_REVIEW')),
asked as (
    insert into waits (id, project_id, execution_id, task_id, kind, status, needs_person, request, answer, created_at, closed_at)
    select task, project_id, id, task, 'USER_INPUT', case status when 'WAITING' then 'OPEN' else 'ANSWERED' end, true, $4::text::json,
           case when status <> 'WAITING' then $5::text::json end, at, case when status <> 'WAITING' then at end
    from past where status = 'WAITING' or i % 5 = 0)
insert into tasks (id, project_id, session_id, root_id, title, goal, contract, priority, status, reason, execution_id,
                   submission_id, is_started, created_by, created_at, updated_at)
select task, project_id, id, task, 'Task ' || i, 'Do what task ' || i || ' asks.', $2::text::json, 0, status,
       case when status <> 'DONE' then $3::text::json end, id, case when status in ('DONE', 'IN_REVIEW') then task end,
       true, 'admin', at, at
from past
