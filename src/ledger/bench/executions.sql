-- $1 executions, one for each second up to now, with ids that grow with time as real ones do.
with project as (insert into projects (id, name) values (gen_random_uuid(), 'default') returning id),
past as (
    select i, at, (select id from project) as project_id,
           (lpad(to_hex((extract(epoch from at) * 1000)::bigint), 12, '0') || left(md5(i::text), 20))::uuid as id
    from generate_series(1, $1) i, lateral (select now() - make_interval(secs => $1 - i + 1) as at) t),
opened as (
    insert into sessions (id, project_id, agent, user_name, workspace_id, created_at)
    select id, project_id, 'default', 'admin', id, at from past),
keyed as (
    insert into idempotency_keys (project_id, key, fingerprint, entity_id, created_at)
    select project_id, gen_random_uuid(), sha256(uuid_send(id)), id, at from past),
told as (
    insert into journal (at, session_id, seq, format, body)
    select at, id, seq, $2, ($3::bytea[])[seq] from past, generate_series(1, 2) seq order by i, seq),
announced as (
    insert into events (id, at, project_id, execution_id, happened)
    select i * 3 - n, at, project_id, id, $4::text::json from past, generate_series(0, 2) n)
insert into executions (id, project_id, session_id, status, priority, lane, auto_resume, may_run, ready_at, slices, steps,
                        last_seq, output, created_by, created_at, ended_at)
select id, project_id, id, 'DONE', 0, E'default\n', true, true, at, 1, 1, 2, 'Done.', 'admin', at, at from past
