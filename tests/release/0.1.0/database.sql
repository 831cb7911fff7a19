SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.executions (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    session_id uuid NOT NULL,
    task_id uuid,
    status text NOT NULL,
    reason json,
    priority smallint NOT NULL,
    parent_id uuid,
    root_id uuid,
    is_background boolean DEFAULT false NOT NULL,
    is_reported boolean DEFAULT false NOT NULL,
    shared_workspace uuid,
    reply_to json,
    lane text NOT NULL,
    budget_id uuid,
    auto_resume boolean NOT NULL,
    may_run boolean NOT NULL,
    ready_at timestamp with time zone,
    worker_id uuid,
    fence bigint DEFAULT 0 NOT NULL,
    host_id uuid,
    has_processes boolean DEFAULT false NOT NULL,
    last_seq integer DEFAULT 0 NOT NULL,
    asked_at_seq integer DEFAULT 0 NOT NULL,
    has_mail boolean DEFAULT false NOT NULL,
    crashes integer DEFAULT 0 NOT NULL,
    faults integer DEFAULT 0 NOT NULL,
    slices integer DEFAULT 0 NOT NULL,
    was_interrupted boolean DEFAULT false NOT NULL,
    steps bigint DEFAULT 0 NOT NULL,
    input_tokens bigint DEFAULT 0 NOT NULL,
    output_tokens bigint DEFAULT 0 NOT NULL,
    cached_tokens bigint DEFAULT 0 NOT NULL,
    estimated boolean DEFAULT false NOT NULL,
    nano_usd bigint DEFAULT 0 NOT NULL,
    unpriced boolean DEFAULT false NOT NULL,
    active_ms bigint DEFAULT 0 NOT NULL,
    output text,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    ended_at timestamp with time zone,
    CONSTRAINT executions_check CHECK (((root_id IS NULL) = (parent_id IS NULL))),
    CONSTRAINT executions_check1 CHECK (((worker_id IS NOT NULL) = (status = 'RUNNING'::text))),
    CONSTRAINT executions_check2 CHECK (((ended_at IS NOT NULL) = (status = ANY (ARRAY['DONE'::text, 'FAILED'::text, 'CANCELLED'::text])))),
    CONSTRAINT executions_check3 CHECK (((ready_at IS NOT NULL) OR (status = ANY (ARRAY['READY'::text, 'CANCELLED'::text])))),
    CONSTRAINT executions_status_check CHECK ((status = ANY (ARRAY['READY'::text, 'RUNNING'::text, 'WAITING'::text, 'DONE'::text, 'FAILED'::text, 'CANCELLED'::text])))
)
WITH (fillfactor='70', vacuum_index_cleanup='on', autovacuum_vacuum_threshold='5000', autovacuum_vacuum_scale_factor='0.005');
CREATE TABLE public.invocations (
    id uuid NOT NULL,
    execution_id uuid NOT NULL,
    call_id uuid NOT NULL,
    tool text NOT NULL,
    arguments json NOT NULL,
    effect text NOT NULL,
    status text NOT NULL,
    host_id uuid NOT NULL,
    folder text NOT NULL,
    late_result text,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    ended_at timestamp with time zone,
    CONSTRAINT invocations_check CHECK (((ended_at IS NULL) = (status = ANY (ARRAY['STARTED'::text, 'UNKNOWN'::text])))),
    CONSTRAINT invocations_effect_check CHECK ((effect = ANY (ARRAY['repeatable'::text, 'confined'::text, 'outside'::text]))),
    CONSTRAINT invocations_status_check CHECK ((status = ANY (ARRAY['STARTED'::text, 'SUCCEEDED'::text, 'FAILED'::text, 'UNKNOWN'::text])))
);
CREATE TABLE public.waits (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    execution_id uuid NOT NULL,
    task_id uuid,
    kind text NOT NULL,
    status text NOT NULL,
    needs_person boolean NOT NULL,
    call_id uuid,
    invocation_id uuid,
    deadline timestamp with time zone,
    request json NOT NULL,
    answer json,
    answered_by text,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    closed_at timestamp with time zone,
    CONSTRAINT waits_check CHECK (((closed_at IS NULL) = (status = 'OPEN'::text))),
    CONSTRAINT waits_check1 CHECK (((answer IS NOT NULL) = (status = 'ANSWERED'::text))),
    CONSTRAINT waits_kind_check CHECK ((kind = ANY (ARRAY['APPROVAL'::text, 'USER_INPUT'::text, 'EXTERNAL_EVENT'::text, 'ASYNC_OPERATION'::text, 'TIMER'::text, 'RETRY'::text, 'BUDGET'::text, 'PAUSE'::text, 'RECONCILIATION'::text]))),
    CONSTRAINT waits_status_check CHECK ((status = ANY (ARRAY['OPEN'::text, 'ANSWERED'::text, 'EXPIRED'::text, 'CANCELLED'::text])))
);
CREATE FUNCTION public.is_anothers_turn(workspace uuid, execution uuid) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (EXISTS (SELECT FROM public.executions e WHERE ((e.shared_workspace = is_anothers_turn.workspace) AND (e.ended_at IS NULL) AND (e.id <> is_anothers_turn.execution) AND ((e.status = 'RUNNING'::text) OR (e.has_processes AND (NOT (EXISTS (SELECT FROM public.waits WHERE ((waits.execution_id = e.id) AND (waits.status = 'OPEN'::text) AND (waits.needs_person OR (waits.kind = 'PAUSE'::text))))))) OR (EXISTS (SELECT FROM public.invocations WHERE ((invocations.execution_id = e.id) AND (invocations.ended_at IS NULL) AND (invocations.status = 'STARTED'::text))))))));
CREATE TABLE public.memory_jobs (
    id bigint NOT NULL,
    project_id uuid NOT NULL,
    user_name text NOT NULL,
    session_id uuid,
    execution_id uuid NOT NULL,
    not_before timestamp with time zone NOT NULL,
    is_renewed boolean DEFAULT false NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    worker_id uuid,
    fence bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.sessions (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    agent text NOT NULL,
    model text,
    user_name text NOT NULL,
    repo json,
    workspace_id uuid NOT NULL,
    scope text DEFAULT 'session'::text NOT NULL,
    options json,
    subagent json,
    channel_key text,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    closed_at timestamp with time zone,
    journal_removed_at timestamp with time zone,
    CONSTRAINT sessions_scope_check CHECK ((scope = ANY (ARRAY['task'::text, 'session'::text, 'user'::text, 'agent'::text, 'global'::text])))
);
CREATE TABLE public.tasks (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    session_id uuid NOT NULL,
    parent_id uuid,
    root_id uuid NOT NULL,
    budget_id uuid,
    title text NOT NULL,
    goal text NOT NULL,
    contract json NOT NULL,
    priority smallint NOT NULL,
    status text NOT NULL,
    reason json,
    execution_id uuid,
    submission_id uuid,
    repair_rounds integer DEFAULT 0 NOT NULL,
    branch text,
    forked_from uuid,
    is_started boolean NOT NULL,
    is_paused boolean DEFAULT false NOT NULL,
    auto_resume boolean DEFAULT true NOT NULL,
    reported_at timestamp with time zone,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT tasks_check CHECK (((reason IS NOT NULL) OR (status = ANY (ARRAY['ACTIVE'::text, 'DONE'::text])))),
    CONSTRAINT tasks_check1 CHECK (((branch IS NULL) OR (status = 'DONE'::text))),
    CONSTRAINT tasks_status_check CHECK ((status = ANY (ARRAY['PLANNED'::text, 'ACTIVE'::text, 'WAITING'::text, 'BLOCKED'::text, 'IN_REVIEW'::text, 'DONE'::text, 'CANCELLED'::text])))
);
CREATE FUNCTION public.is_at_rest(session uuid, since timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((EXISTS (SELECT FROM public.sessions WHERE ((sessions.id = is_at_rest.session) AND (sessions.created_at <= is_at_rest.since)))) AND (NOT (EXISTS (SELECT FROM public.memory_jobs WHERE (memory_jobs.session_id = is_at_rest.session)))) AND (NOT (EXISTS (SELECT FROM (public.tasks own JOIN public.tasks t ON (((t.id = own.id) OR (t.id = own.root_id)))) WHERE ((own.id = ANY (ARRAY(SELECT tasks.id FROM public.tasks WHERE (tasks.session_id = is_at_rest.session) UNION ALL SELECT executions.task_id FROM public.executions WHERE (executions.session_id = is_at_rest.session)))) AND ((t.status <> ALL (ARRAY['DONE'::text, 'CANCELLED'::text])) OR (t.updated_at > is_at_rest.since)))))) AND (NOT (EXISTS (SELECT FROM (public.executions own JOIN public.executions e ON (((e.id = own.id) OR (e.id = own.root_id)))) WHERE ((own.session_id = is_at_rest.session) AND (COALESCE((e.ended_at > is_at_rest.since), true) OR (EXISTS (SELECT FROM public.invocations WHERE ((invocations.execution_id = e.id) AND (invocations.ended_at IS NULL))))))))));
CREATE FUNCTION public.is_delivered(workspace uuid) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN COALESCE((SELECT ((e.status = 'DONE'::text) AND (t.status = 'DONE'::text) AND (root.branch IS NOT NULL) AND (s.scope = ANY (ARRAY['task'::text, 'session'::text]))) FROM (((public.sessions s JOIN public.executions e ON ((e.session_id = s.id))) LEFT JOIN public.tasks t ON ((t.id = e.task_id))) LEFT JOIN public.tasks root ON ((root.id = t.root_id))) WHERE (s.workspace_id = is_delivered.workspace) ORDER BY (e.parent_id IS NULL) DESC, e.created_at DESC LIMIT 1), false);
CREATE FUNCTION public.is_open_to(execution uuid, actor text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (EXISTS (SELECT FROM ((public.executions e JOIN public.sessions s ON ((s.id = e.session_id))) LEFT JOIN public.executions root ON ((root.id = e.root_id))) WHERE ((e.id = is_open_to.execution) AND ((e.task_id IS NOT NULL) OR ((is_open_to.actor = s.user_name) OR (is_open_to.actor = COALESCE(root.created_by, e.created_by)))))));
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.attachments (
    evidence_id uuid NOT NULL,
    number integer NOT NULL,
    name text NOT NULL,
    content bytea NOT NULL,
    sha256 text GENERATED ALWAYS AS (encode(sha256(content), 'hex'::text)) STORED NOT NULL
);
CREATE TABLE public.budgets (
    id uuid NOT NULL,
    limits json NOT NULL
);
CREATE TABLE public.claims (
    id uuid NOT NULL,
    execution_id uuid NOT NULL,
    fence bigint NOT NULL,
    holder text NOT NULL,
    status text NOT NULL,
    seconds integer NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    start text NOT NULL,
    heard_seq integer NOT NULL,
    commit text,
    bundle bytea,
    account json,
    is_imported boolean DEFAULT false NOT NULL,
    why_returned text,
    CONSTRAINT claims_check CHECK (((commit IS NOT NULL) OR (status <> 'HANDED_IN'::text))),
    CONSTRAINT claims_status_check CHECK ((status = ANY (ARRAY['HELD'::text, 'HANDED_IN'::text, 'RETURNED'::text, 'RELEASED'::text, 'EXPIRED'::text, 'LOST'::text])))
);
CREATE TABLE public.compactions (
    session_id uuid NOT NULL,
    resume_from integer NOT NULL
);
CREATE TABLE public.daily_spend (
    project_id uuid NOT NULL,
    day date NOT NULL,
    model text NOT NULL,
    shard integer NOT NULL,
    steps bigint NOT NULL,
    tokens bigint NOT NULL,
    nano_usd bigint NOT NULL,
    unpriced boolean NOT NULL,
    active_ms bigint NOT NULL
)
WITH (fillfactor='50');
CREATE TABLE public.daily_top_ups (
    project_id uuid NOT NULL,
    day date NOT NULL,
    added json NOT NULL
);
CREATE TABLE public.decisions (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    task_id uuid,
    execution_id uuid NOT NULL,
    status text NOT NULL,
    title text NOT NULL,
    choice text NOT NULL,
    rationale text NOT NULL,
    alternatives text[] NOT NULL,
    proposed_by text NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    comment text,
    judged_by text,
    judged_at timestamp with time zone,
    CONSTRAINT decisions_check CHECK ((num_nulls(judged_by, judged_at) =
CASE status
    WHEN 'PROPOSED'::text THEN 2
    ELSE 0
END)),
    CONSTRAINT decisions_check1 CHECK (((comment IS NULL) OR (status <> 'PROPOSED'::text))),
    CONSTRAINT decisions_status_check CHECK ((status = ANY (ARRAY['PROPOSED'::text, 'ACCEPTED'::text, 'REJECTED'::text])))
);
CREATE TABLE public.dependencies (
    task_id uuid NOT NULL,
    depends_on uuid NOT NULL,
    status text NOT NULL,
    CONSTRAINT dependencies_check CHECK ((depends_on <> task_id)),
    CONSTRAINT dependencies_status_check CHECK ((status = ANY (ARRAY['OPEN'::text, 'DONE'::text, 'CANCELLED'::text])))
);
CREATE TABLE public.draft_comments (
    id uuid NOT NULL,
    submission_id uuid NOT NULL,
    author text NOT NULL,
    comment json NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE public.events (
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    project_id uuid,
    task_id uuid,
    execution_id uuid,
    actor text,
    happened json NOT NULL
);
CREATE TABLE public.evidence (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    task_id uuid,
    execution_id uuid,
    producer text NOT NULL,
    summary text NOT NULL,
    content bytea NOT NULL,
    sha256 text NOT NULL,
    recorded_by text NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    CONSTRAINT evidence_check CHECK (((execution_id IS NOT NULL) OR (producer = ANY (ARRAY['person'::text, 'external'::text])))),
    CONSTRAINT evidence_producer_check CHECK ((producer = ANY (ARRAY['agent'::text, 'daemon'::text, 'person'::text, 'external'::text])))
);
CREATE TABLE public.facts (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    task_id uuid,
    execution_id uuid,
    status text NOT NULL,
    statement text NOT NULL,
    evidence uuid[] NOT NULL,
    recorded_by text NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    reason text,
    superseded_by uuid,
    invalidated_by text,
    invalidated_at timestamp with time zone,
    CONSTRAINT facts_check CHECK ((num_nulls(reason, invalidated_by, invalidated_at) =
CASE status
    WHEN 'VALID'::text THEN 3
    ELSE 0
END)),
    CONSTRAINT facts_check1 CHECK (((superseded_by IS NULL) OR (status = 'INVALIDATED'::text))),
    CONSTRAINT facts_status_check CHECK ((status = ANY (ARRAY['VALID'::text, 'INVALIDATED'::text])))
);
CREATE SEQUENCE public.fences
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
CREATE TABLE public.gates (
    id uuid NOT NULL,
    submission_id uuid NOT NULL,
    attempt integer NOT NULL,
    "position" integer NOT NULL,
    name text NOT NULL,
    kind text NOT NULL,
    run text NOT NULL,
    commit text NOT NULL,
    deadline timestamp with time zone,
    status text NOT NULL,
    exit_code integer,
    evidence_id uuid,
    started_at timestamp with time zone,
    ended_at timestamp with time zone,
    CONSTRAINT gates_check CHECK (((evidence_id IS NULL) = (status = ANY (ARRAY['PENDING'::text, 'RUNNING'::text])))),
    CONSTRAINT gates_kind_check CHECK ((kind = ANY (ARRAY['rule'::text, 'command'::text, 'external'::text]))),
    CONSTRAINT gates_status_check CHECK ((status = ANY (ARRAY['PENDING'::text, 'RUNNING'::text, 'PASSED'::text, 'FAILED'::text, 'ERROR'::text])))
);
CREATE TABLE public.hosts (
    id uuid NOT NULL,
    name text NOT NULL,
    left_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.idempotency_keys (
    project_id uuid NOT NULL,
    key text NOT NULL,
    fingerprint bytea NOT NULL,
    entity_id uuid NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.jobs (
    id uuid NOT NULL,
    kind text NOT NULL,
    project_id uuid NOT NULL,
    task_id uuid NOT NULL,
    submission_id uuid NOT NULL,
    ready_at timestamp with time zone DEFAULT now() NOT NULL,
    worker_id uuid,
    fence bigint DEFAULT 0 NOT NULL,
    host_id uuid,
    crashes integer DEFAULT 0 NOT NULL,
    faults integer DEFAULT 0 NOT NULL,
    ci_deadline timestamp with time zone,
    has_news boolean DEFAULT false NOT NULL,
    CONSTRAINT jobs_kind_check CHECK ((kind = ANY (ARRAY['gates'::text, 'delivery'::text])))
);
CREATE TABLE public.journal (
    at timestamp with time zone DEFAULT now() NOT NULL,
    session_id uuid NOT NULL,
    seq integer NOT NULL,
    format smallint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.mail (
    id bigint NOT NULL,
    execution_id uuid NOT NULL,
    format smallint NOT NULL,
    body bytea NOT NULL
);
ALTER TABLE public.mail ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.mail_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.memories (
    project_id uuid NOT NULL,
    user_name text NOT NULL,
    text text DEFAULT ''::text NOT NULL,
    merged_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.memory_jobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.memory_jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.memory_marks (
    session_id uuid NOT NULL,
    read_through integer NOT NULL
);
CREATE TABLE public.memory_notes (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    user_name text NOT NULL,
    text text NOT NULL,
    is_merged boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
CREATE TABLE public.merges (
    id bigint NOT NULL,
    task_id uuid,
    execution_id uuid,
    source text NOT NULL,
    origin text NOT NULL,
    commit text NOT NULL,
    conflicts text[],
    CONSTRAINT merges_check CHECK (((execution_id IS NULL) <> (task_id IS NULL))),
    CONSTRAINT merges_source_check CHECK ((source = ANY (ARRAY['dependency'::text, 'child'::text, 'branch'::text, 'subagent'::text])))
);
ALTER TABLE public.merges ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.merges_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.notifiers (
    id uuid NOT NULL,
    project_id uuid,
    format text NOT NULL,
    url text NOT NULL,
    secret text NOT NULL,
    created_by text NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    last_sent_at timestamp with time zone,
    failure text,
    CONSTRAINT notifiers_format_check CHECK ((format = ANY (ARRAY['webhook'::text, 'slack'::text, 'ntfy'::text])))
);
CREATE TABLE public.nudges (
    id bigint NOT NULL,
    task_id uuid NOT NULL,
    spread boolean NOT NULL,
    not_before timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.nudges ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.nudges_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.offers (
    task_id uuid NOT NULL,
    execution_id uuid NOT NULL,
    start text NOT NULL,
    head text NOT NULL,
    bundle bytea,
    is_open boolean DEFAULT false NOT NULL
);
CREATE TABLE public.outbox (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    number bigint NOT NULL,
    queue uuid NOT NULL,
    target text,
    notifier_id uuid,
    payload text NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    not_before timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT outbox_check CHECK (((target IS NULL) <> (notifier_id IS NULL)))
);
ALTER TABLE public.outbox ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.outbox_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.packs (
    commit text NOT NULL,
    piece integer NOT NULL,
    parent text NOT NULL,
    workspace_id uuid NOT NULL,
    bytes bytea NOT NULL
);
ALTER TABLE ONLY public.packs ALTER COLUMN bytes SET STORAGE EXTERNAL;
CREATE TABLE public.projects (
    id uuid NOT NULL,
    name text NOT NULL,
    repo json,
    contract json,
    concurrency integer,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT projects_concurrency_check CHECK ((concurrency > 0))
);
CREATE TABLE public.pull_requests (
    task_id uuid NOT NULL,
    repository text NOT NULL,
    number bigint NOT NULL,
    url text NOT NULL,
    was_closed boolean DEFAULT false NOT NULL,
    heard text[] DEFAULT '{}'::text[] NOT NULL
);
CREATE TABLE public.reviews (
    id uuid NOT NULL,
    submission_id uuid NOT NULL,
    verdict text NOT NULL,
    comment text,
    comments json DEFAULT '[]'::json NOT NULL,
    reviewer text NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    CONSTRAINT reviews_verdict_check CHECK ((verdict = ANY (ARRAY['APPROVED'::text, 'CHANGES_REQUESTED'::text])))
);
CREATE TABLE public.sign_ins (
    sha256 bytea NOT NULL,
    is_link boolean NOT NULL,
    token_sha256 bytea NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE public.signals (
    id bigint NOT NULL,
    task_id uuid NOT NULL,
    name text NOT NULL,
    value json NOT NULL,
    sent_by text NOT NULL
);
ALTER TABLE public.signals ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.signals_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.skills (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    name text NOT NULL,
    description text NOT NULL,
    status text NOT NULL,
    content text NOT NULL,
    files jsonb NOT NULL,
    proposed_by text NOT NULL,
    execution_id uuid,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    judged_by text,
    judged_at timestamp with time zone,
    CONSTRAINT skills_check CHECK ((num_nulls(judged_by, judged_at) =
CASE status
    WHEN 'DRAFT'::text THEN 2
    ELSE 0
END)),
    CONSTRAINT skills_status_check CHECK ((status = ANY (ARRAY['DRAFT'::text, 'ACTIVE'::text, 'RETIRED'::text])))
);
CREATE TABLE public.submissions (
    id uuid NOT NULL,
    project_id uuid NOT NULL,
    task_id uuid NOT NULL,
    execution_id uuid NOT NULL,
    status text NOT NULL,
    commit text NOT NULL,
    candidate text NOT NULL,
    base text NOT NULL,
    summary text NOT NULL,
    known_gaps text[] NOT NULL,
    risks text[] NOT NULL,
    cited uuid[] NOT NULL,
    files json NOT NULL,
    diff bytea NOT NULL,
    diff_truncated boolean NOT NULL,
    unresolved text[] NOT NULL,
    completed_by text,
    branch text,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    CONSTRAINT submissions_status_check CHECK ((status = ANY (ARRAY['CHECKING'::text, 'AWAITING_REVIEW'::text, 'AWAITING_COMPLETION'::text, 'DELIVERING'::text, 'ACCEPTED'::text, 'CHECKS_FAILED'::text, 'CHANGES_REQUESTED'::text, 'CONFLICTED'::text, 'WITHDRAWN'::text])))
);
CREATE TABLE public.tokens (
    id uuid NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    project_id uuid,
    sha256 bytea NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone,
    CONSTRAINT tokens_role_check CHECK ((role = ANY (ARRAY['admin'::text, 'reviewer'::text, 'submitter'::text, 'viewer'::text, 'agent'::text, 'worker'::text])))
);
CREATE TABLE public.unnumbered_events (
    id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    project_id uuid,
    task_id uuid,
    execution_id uuid,
    actor text,
    happened json NOT NULL
);
ALTER TABLE public.unnumbered_events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.unnumbered_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.workers (
    id uuid NOT NULL,
    number integer NOT NULL,
    host_id uuid NOT NULL,
    name text NOT NULL,
    application_name text NOT NULL,
    draining boolean DEFAULT false NOT NULL,
    missing_since timestamp with time zone,
    started_at timestamp with time zone DEFAULT now() NOT NULL
);
ALTER TABLE public.workers ALTER COLUMN number ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.workers_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
    CYCLE
);
CREATE TABLE public.workspaces (
    id uuid NOT NULL,
    origin text NOT NULL,
    base text NOT NULL,
    head text NOT NULL,
    host_id uuid NOT NULL,
    removed_at timestamp with time zone
);
INSERT INTO public._sqlx_migrations VALUES (1, 'ledger', '2026-12-31 05:28:23.832878+00', true, '\x622ebad2da6f9a321293e02b24c577e6d45a2c26d9044e8b7d975a3e75fd9f48193b3b167b238f71511dd7345b9b0586', 112167101);
INSERT INTO public._sqlx_migrations VALUES (2, 'knowledge', '2026-12-31 05:28:23.94897+00', true, '\xca2cb993c48a8c3e2117981231745f3b6be117b65ec096be92e6d68e0cc1675c89b3bf8532eaf6c01b6f1c05b9be2623', 30898112);
INSERT INTO public._sqlx_migrations VALUES (3, 'skills', '2026-12-31 05:28:23.980428+00', true, '\x0524a95e046cc31101e7c89fba95dad913837afdc5b8d8f2cd25d2cda1d54060cb6d8fab3cd2579e321974b3ed475598', 6994378);
INSERT INTO public._sqlx_migrations VALUES (4, 'retention', '2026-12-31 05:28:23.98786+00', true, '\x729b8774fa500885dbbd3c656f84d2a8be16067481b0aa765ba2798fe5bda4119d1c2fcd460ef6cd875089b04412a684', 12412745);
INSERT INTO public._sqlx_migrations VALUES (5, 'claims', '2026-12-31 05:28:24.000947+00', true, '\xd273c81ed4de001f905963ba97fcd3a7e3ca39e2db164f3e79ca55c9d00dfe2841b5f3ef79ec362a16b0f4bd3bbade83', 9649660);
INSERT INTO public._sqlx_migrations VALUES (6, 'forges', '2026-12-31 05:28:24.011001+00', true, '\xcebac6e81275b82d140ccf53931fd6157684e5533edb8358aee2e62e17ea79f611a2671df1ee63c3146e0fa270977de4', 5423216);
INSERT INTO public._sqlx_migrations VALUES (7, 'console', '2026-12-31 05:28:24.016964+00', true, '\xc5de423e05f2a049207807eb35e61a2f20c17babce661c468ac626744045742f38f3936729bce12c51193194b7503568', 7774319);
INSERT INTO public.daily_spend VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', '2026-12-31', '', 55, 0, 0, 0, false, 4);
INSERT INTO public.daily_spend VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', '2026-12-31', '', 53, 0, 0, 0, false, 327);
INSERT INTO public.daily_spend VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', '2026-12-31', '', 9, 0, 0, 0, false, 4);
INSERT INTO public.daily_spend VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', '2026-12-31', 'openai:fake', 9, 2, 12058, 0, true, 117);
INSERT INTO public.daily_spend VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', '2026-12-31', '', 51, 0, 0, 0, false, 741);
INSERT INTO public.daily_spend VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', '2026-12-31', 'openai:fake', 62, 4, 24316, 0, true, 285);
INSERT INTO public.daily_spend VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', '2026-12-31', '', 49, 0, 0, 0, false, 4);
INSERT INTO public.events VALUES (1, '2026-12-31 05:28:24.426748+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'f3b50011-a8f6-423a-b238-c05b5786e65f', NULL, 'admin', '{"type":"task_created","title":"approval"}');
INSERT INTO public.events VALUES (2, '2026-12-31 05:28:24.426748+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'f3b50011-a8f6-423a-b238-c05b5786e65f', '01a2ca92-227a-71c8-871c-50063f011a93', 'admin', '{"type":"execution_created"}');
INSERT INTO public.events VALUES (3, '2026-12-31 05:28:24.426748+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'f3b50011-a8f6-423a-b238-c05b5786e65f', NULL, 'admin', '{"type":"task_changed","status":"ACTIVE","reason":null}');
INSERT INTO public.events VALUES (4, '2026-12-31 05:28:25.169801+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'f3b50011-a8f6-423a-b238-c05b5786e65f', '01a2ca92-227a-71c8-871c-50063f011a93', NULL, '{"type":"wait_opened","wait_id":"e42805e7-1989-40b7-9c57-2769b649f730","kind":"APPROVAL"}');
INSERT INTO public.events VALUES (5, '2026-12-31 05:28:25.191074+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'f3b50011-a8f6-423a-b238-c05b5786e65f', '01a2ca92-227a-71c8-871c-50063f011a93', NULL, '{"type":"slice_ended","outcome":"WAITING","worker":"vm:29983"}');
INSERT INTO public.events VALUES (6, '2026-12-31 05:28:25.191074+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'f3b50011-a8f6-423a-b238-c05b5786e65f', NULL, NULL, '{"type":"task_changed","status":"WAITING","reason":{"code":"approval","message":"Needs approval: shell echo approved"}}');
INSERT INTO public.events VALUES (7, '2026-12-31 05:28:25.239363+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', NULL, 'admin', '{"type":"task_created","title":"review"}');
INSERT INTO public.events VALUES (8, '2026-12-31 05:28:25.239363+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', '01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', 'admin', '{"type":"execution_created"}');
INSERT INTO public.events VALUES (9, '2026-12-31 05:28:25.239363+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', NULL, 'admin', '{"type":"task_changed","status":"ACTIVE","reason":null}');
INSERT INTO public.events VALUES (10, '2026-12-31 05:28:25.973546+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', '01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', NULL, '{"type":"slice_ended","outcome":"DONE","worker":"vm:29983"}');
INSERT INTO public.events VALUES (11, '2026-12-31 05:28:25.973546+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', '01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', NULL, '{"type":"execution_ended","status":"DONE","reason":null}');
INSERT INTO public.events VALUES (12, '2026-12-31 05:28:25.973546+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', '01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', NULL, '{"type":"submitted","submission_id":"5654b512-7aef-4858-bc22-0d6aa35295da","commit":"f8720511abd14148ec83d977b36cddaf29dda334"}');
INSERT INTO public.events VALUES (13, '2026-12-31 05:28:25.973546+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', NULL, NULL, '{"type":"task_changed","status":"IN_REVIEW","reason":{"code":"checking","message":"The checks are running."}}');
INSERT INTO public.events VALUES (14, '2026-12-31 05:28:26.139778+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', NULL, NULL, '{"type":"gate_changed","submission_id":"5654b512-7aef-4858-bc22-0d6aa35295da","name":"kept","status":"RUNNING"}');
INSERT INTO public.events VALUES (15, '2026-12-31 05:28:26.290071+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', NULL, NULL, '{"type":"gate_changed","submission_id":"5654b512-7aef-4858-bc22-0d6aa35295da","name":"kept","status":"PASSED"}');
INSERT INTO public.events VALUES (16, '2026-12-31 05:28:26.290071+00', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', NULL, NULL, '{"type":"task_changed","status":"IN_REVIEW","reason":{"code":"awaiting_review","message":"The checks passed. The change needs a review."}}');
INSERT INTO public.events VALUES (17, '2026-12-31 05:28:26.389491+00', '01a2ca92-226c-7041-a577-811e68aceb60', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', NULL, 'admin', '{"type":"task_created","title":"timer"}');
INSERT INTO public.events VALUES (18, '2026-12-31 05:28:26.389491+00', '01a2ca92-226c-7041-a577-811e68aceb60', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', '01a2ca92-2a21-7144-9487-3619640a7481', 'admin', '{"type":"execution_created"}');
INSERT INTO public.events VALUES (19, '2026-12-31 05:28:26.389491+00', '01a2ca92-226c-7041-a577-811e68aceb60', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', NULL, 'admin', '{"type":"task_changed","status":"ACTIVE","reason":null}');
INSERT INTO public.events VALUES (20, '2026-12-31 05:28:26.74697+00', '01a2ca92-226c-7041-a577-811e68aceb60', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', '01a2ca92-2a21-7144-9487-3619640a7481', NULL, '{"type":"wait_opened","wait_id":"7a5a4a2f-1fe8-4ad2-9b70-d8814ff02053","kind":"TIMER"}');
INSERT INTO public.events VALUES (21, '2026-12-31 05:28:26.759192+00', '01a2ca92-226c-7041-a577-811e68aceb60', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', '01a2ca92-2a21-7144-9487-3619640a7481', NULL, '{"type":"slice_ended","outcome":"WAITING","worker":"vm:29983"}');
INSERT INTO public.events VALUES (22, '2026-12-31 05:28:26.759192+00', '01a2ca92-226c-7041-a577-811e68aceb60', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', NULL, NULL, '{"type":"task_changed","status":"WAITING","reason":{"code":"timer","message":"Waiting for at most 10s."}}');
INSERT INTO public.evidence VALUES ('3f0c909e-b11f-4c45-9e19-5df8e456fa94', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', '01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', 'daemon', 'kept: PASSED on f8720511abd14148ec83d977b36cddaf29dda334 (attempt 1)', '\x5b6578697420636f646520305d', '3e55ee88708a682a49f7529800245e90f8a4f7c99abec3f33d5ef4d4cab1be01', 'longhaul', '2026-12-31 05:28:26.296006+00');
INSERT INTO public.executions VALUES ('01a2ca92-2a21-7144-9487-3619640a7481', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', 'WAITING', '{"code":"timer","message":"Waiting for at most 10s."}', 0, NULL, NULL, false, false, NULL, NULL, 'default
', NULL, true, true, '2026-12-31 05:28:26.762641+00', NULL, 4, '01a2ca92-20e2-7153-aa65-9955202b0172', false, 6, 1, false, 0, 0, 1, false, 2, 12104, 20, 0, false, 0, true, 332, NULL, 'admin', '2026-12-31 05:28:26.404861+00', NULL);
INSERT INTO public.executions VALUES ('01a2ca92-227a-71c8-871c-50063f011a93', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-226d-73b2-8526-135786389325', 'f3b50011-a8f6-423a-b238-c05b5786e65f', 'WAITING', '{"code":"approval","message":"Needs approval: shell echo approved"}', 0, NULL, NULL, false, false, NULL, NULL, 'default
', NULL, true, true, '2026-12-31 05:28:25.202673+00', NULL, 1, '01a2ca92-20e2-7153-aa65-9955202b0172', false, 6, 1, false, 0, 0, 1, false, 2, 12106, 20, 0, false, 0, true, 716, NULL, 'admin', '2026-12-31 05:28:24.445004+00', NULL);
INSERT INTO public.executions VALUES ('01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-259d-74b9-b361-9162b0db71d5', 'a80a855d-7922-4ff8-b441-1654204603aa', 'DONE', NULL, 0, NULL, NULL, false, false, NULL, NULL, 'default
', NULL, true, true, '2026-12-31 05:28:25.239363+00', NULL, 2, '01a2ca92-20e2-7153-aa65-9955202b0172', false, 6, 1, false, 0, 0, 1, false, 2, 12104, 20, 0, false, 0, true, 434, 'First try.', 'admin', '2026-12-31 05:28:25.255878+00', '2026-12-31 05:28:25.973546+00');
INSERT INTO public.gates VALUES ('01a2ca92-288e-710e-b3d9-a2c66c44698f', '5654b512-7aef-4858-bc22-0d6aa35295da', 1, 0, 'kept', 'command', 'test -f kept.txt', 'f8720511abd14148ec83d977b36cddaf29dda334', NULL, 'PASSED', 0, '3f0c909e-b11f-4c45-9e19-5df8e456fa94', '2026-12-31 05:28:26.139778+00', '2026-12-31 05:28:26.290071+00');
INSERT INTO public.hosts VALUES ('01a2ca92-20e2-7153-aa65-9955202b0172', 'vm', '2026-12-31 05:28:24.093712+00');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:24.426748+00', '01a2ca92-226d-73b2-8526-135786389325', 1, 1, '\x7b22696e707574223a7b22736f75726365223a22676f616c222c2274657874223a22617070726f76616c227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:24.612183+00', '01a2ca92-226d-73b2-8526-135786389325', 2, 1, '\x7b227265706c79223a7b227061727473223a5b7b2263616c6c223a7b226964223a2230316132636139322d323332312d373438352d383739362d303238363230636630393837222c2270726f76696465725f6964223a2263616c6c5f305f30222c226e616d65223a2277726974655f66696c65222c22617267756d656e7473223a7b2270617468223a226b6570742e747874222c22636f6e74656e74223a224265666f72652074686520617070726f76616c2e5c6e227d7d7d5d2c226f726967696e223a7b2270726f7669646572223a226f70656e6169222c226d6f64656c223a2266616b65227d2c2266696e697368223a2273746f70222c227573616765223a7b22696e707574223a363032302c226f7574707574223a31307d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.116914+00', '01a2ca92-226d-73b2-8526-135786389325', 3, 1, '\x7b22736e617073686f74223a7b22636f6d6d6974223a2230313064626230383337323333323462313139316635363732333431633939353061383132663761222c2262617365223a2235623037356633343737313065343937386138346262366162306639353433633530646265626333227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.116914+00', '01a2ca92-226d-73b2-8526-135786389325', 4, 1, '\x7b2263616c6c5f656e646564223a7b2263616c6c223a2230316132636139322d323332312d373438352d383739362d303238363230636630393837222c2274657874223a2257726f746520323120627974657320746f206b6570742e7478742e227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.166299+00', '01a2ca92-226d-73b2-8526-135786389325', 5, 1, '\x7b227265706c79223a7b227061727473223a5b7b2263616c6c223a7b226964223a2230316132636139322d323534632d373136362d626535382d393931656564316137353330222c2270726f76696465725f6964223a2263616c6c5f315f30222c226e616d65223a227368656c6c222c22617267756d656e7473223a7b22636f6d6d616e64223a226563686f20617070726f766564227d7d7d5d2c226f726967696e223a7b2270726f7669646572223a226f70656e6169222c226d6f64656c223a2266616b65227d2c2266696e697368223a2273746f70222c227573616765223a7b22696e707574223a363038362c226f7574707574223a31307d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.169801+00', '01a2ca92-226d-73b2-8526-135786389325', 6, 1, '\x7b22776169745f6f70656e6564223a7b2263616c6c223a2230316132636139322d323534632d373136362d626535382d393931656564316137353330222c2277616974223a2265343238303565372d313938392d343062372d396335372d323736396236343966373330222c2272657175657374223a7b2274797065223a22617070726f76616c222c22696e766f636174696f6e5f6964223a2230316132636139322d323534632d373136362d626535382d393931656564316137353330222c22746f6f6c223a227368656c6c222c22617267756d656e7473223a7b22636f6d6d616e64223a226563686f20617070726f766564227d2c22726561736f6e223a22606563686f20617070726f76656460206e6565647320617070726f76616c2e222c22706172616d6574657273223a7b2274797065223a226f626a656374222c226164646974696f6e616c50726f70657274696573223a66616c73652c2270726f70657274696573223a7b22636f6d6d616e64223a7b2274797065223a22737472696e67222c226465736372697074696f6e223a224261736820736f757263653b206974206d61792068617665207365766572616c206c696e65732e227d2c2274696d656f75745f7365636f6e6473223a7b2274797065223a5b22696e7465676572222c226e756c6c225d2c22666f726d6174223a2275696e743634222c226d696e696d756d223a312c226465736372697074696f6e223a2254686520636f6d6d616e64206973206b696c6c65642061667465722074686973206d616e79207365636f6e64732e227d2c226261636b67726f756e64223a7b2274797065223a5b22626f6f6c65616e222c226e756c6c225d2c226465736372697074696f6e223a2252657475726e20612070726f63657373206964206174206f6e636520616e64206c656176652074686520636f6d6d616e642072756e6e696e672e2044656661756c743a2066616c73652e227d7d2c227265717569726564223a5b22636f6d6d616e64225d7d7d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.239363+00', '01a2ca92-259d-74b9-b361-9162b0db71d5', 1, 1, '\x7b22696e707574223a7b22736f75726365223a22676f616c222c2274657874223a22726576696577227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.327349+00', '01a2ca92-259d-74b9-b361-9162b0db71d5', 2, 1, '\x7b227265706c79223a7b227061727473223a5b7b2263616c6c223a7b226964223a2230316132636139322d323565392d373134622d623338322d336338333437393838303135222c2270726f76696465725f6964223a2263616c6c5f305f30222c226e616d65223a2277726974655f66696c65222c22617267756d656e7473223a7b2270617468223a226b6570742e747874222c22636f6e74656e74223a224265666f726520746865207265766965772e5c6e227d7d7d5d2c226f726967696e223a7b2270726f7669646572223a226f70656e6169222c226d6f64656c223a2266616b65227d2c2266696e697368223a2273746f70222c227573616765223a7b22696e707574223a363031392c226f7574707574223a31307d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.649889+00', '01a2ca92-259d-74b9-b361-9162b0db71d5', 3, 1, '\x7b22736e617073686f74223a7b22636f6d6d6974223a2236356539626231663531386335383630376138353137363865633061333433666333373537666134222c2262617365223a2235623037356633343737313065343937386138346262366162306639353433633530646265626333227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.649889+00', '01a2ca92-259d-74b9-b361-9162b0db71d5', 4, 1, '\x7b2263616c6c5f656e646564223a7b2263616c6c223a2230316132636139322d323565392d373134622d623338322d336338333437393838303135222c2274657874223a2257726f746520313920627974657320746f206b6570742e7478742e227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.698219+00', '01a2ca92-259d-74b9-b361-9162b0db71d5', 5, 1, '\x7b227265706c79223a7b227061727473223a5b7b2263616c6c223a7b226964223a2230316132636139322d323736312d373539312d623536392d663465306230336439643439222c2270726f76696465725f6964223a2263616c6c5f315f30222c226e616d65223a226861726e6573735f7375626d697373696f6e5f72657175657374222c22617267756d656e7473223a7b2273756d6d617279223a224669727374207472792e227d7d7d5d2c226f726967696e223a7b2270726f7669646572223a226f70656e6169222c226d6f64656c223a2266616b65227d2c2266696e697368223a2273746f70222c227573616765223a7b22696e707574223a363038352c226f7574707574223a31307d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:25.701735+00', '01a2ca92-259d-74b9-b361-9162b0db71d5', 6, 1, '\x7b2263616c6c5f656e646564223a7b2263616c6c223a2230316132636139322d323736312d373539312d623536392d663465306230336439643439222c2274657874223a225375626d69747465642e2054686520636865636b7320616e64207468652072657669657720636f6d65206e6578743b20796f752077696c6c2068656172206261636b20696620616e797468696e67206e6565647320746f206368616e67652e222c22636c61696d223a7b2273756d6d617279223a224669727374207472792e222c2265766964656e6365223a5b5d2c226b6e6f776e5f67617073223a5b5d2c227269736b73223a5b5d7d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:26.389491+00', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', 1, 1, '\x7b22696e707574223a7b22736f75726365223a22676f616c222c2274657874223a2274696d6572227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:26.477867+00', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', 2, 1, '\x7b227265706c79223a7b227061727473223a5b7b2263616c6c223a7b226964223a2230316132636139322d326136632d373562612d626463352d363765323233626236376635222c2270726f76696465725f6964223a2263616c6c5f305f30222c226e616d65223a2277726974655f66696c65222c22617267756d656e7473223a7b2270617468223a226b6570742e747874222c22636f6e74656e74223a224265666f7265207468652074696d65722e5c6e227d7d7d5d2c226f726967696e223a7b2270726f7669646572223a226f70656e6169222c226d6f64656c223a2266616b65227d2c2266696e697368223a2273746f70222c227573616765223a7b22696e707574223a363031392c226f7574707574223a31307d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:26.711769+00', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', 3, 1, '\x7b22736e617073686f74223a7b22636f6d6d6974223a2239663630323065613039303630323361656132663934373830653330393736346137383666386632222c2262617365223a2235623037356633343737313065343937386138346262366162306639353433633530646265626333227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:26.711769+00', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', 4, 1, '\x7b2263616c6c5f656e646564223a7b2263616c6c223a2230316132636139322d326136632d373562612d626463352d363765323233626236376635222c2274657874223a2257726f746520313820627974657320746f206b6570742e7478742e227d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:26.743631+00', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', 5, 1, '\x7b227265706c79223a7b227061727473223a5b7b2263616c6c223a7b226964223a2230316132636139322d326237362d373634382d613231312d633064386239323939363333222c2270726f76696465725f6964223a2263616c6c5f315f30222c226e616d65223a226861726e6573735f77616974222c22617267756d656e7473223a7b227365636f6e6473223a31307d7d7d5d2c226f726967696e223a7b2270726f7669646572223a226f70656e6169222c226d6f64656c223a2266616b65227d2c2266696e697368223a2273746f70222c227573616765223a7b22696e707574223a363038352c226f7574707574223a31307d7d7d');
INSERT INTO public.journal VALUES ('2026-12-31 05:28:26.74697+00', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', 6, 1, '\x7b22776169745f6f70656e6564223a7b2263616c6c223a2230316132636139322d326237362d373634382d613231312d633064386239323939363333222c2277616974223a2237613561346132662d316665382d346164322d396237302d643838313466663032303533222c2272657175657374223a7b2274797065223a2274696d6572222c227365636f6e6473223a31307d7d7d');
INSERT INTO public.packs VALUES ('010dbb083723324b1191f5672341c9950a812f7a', 0, '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '01a2ca92-226d-73b2-8526-1358394fe3fc', '\x5041434b00000002000000039111789c9d8e4d0ac2301046f73d45f682cc343f93808877f00433edd416daa4b4a9e7d785eec56ff9780fbebaa99a681d6268b5856445116d206e7d088064857cc004c83870b3f2a6b91a2f407eb08e08415da2c8d1890416189277b6f3d08b4a671b3eea58363397fc18f998cd65cfbcee63a9b72f3a4ff9c9f3d45f0d528a21b904de9ce0bda62bcb32d5aafff6cdfd239b927fbffc02625551e7a402789c33343030333151c84e2d28d12ba92861482d3c1baf20b23ab6ed9dcef9e2a6dbae5bcc27320100e0550dd2b501789c734a4dcb2f4a5528c94855482c2828ca2f4bccd1e3020054af0772be471f2882e47ea00f73410f410d95a9be8a509b');
INSERT INTO public.packs VALUES ('65e9bb1f518c58607a851768ec0a343fc3757fa4', 0, '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '01a2ca92-259e-718f-b01c-e4d6cc9a9686', '\x5041434b00000002000000039111789c9d8e4d0ac2301046f73945f6824ccde40f44bc83279849a6b6d026a54d3dbf5de85efc968ff7e06bab88764417f0ae073121241244e4cc1058d852303e43742e0aaa8556294d5b066f7b83de7720187da080cc8e18fa68d1240bf9489351b4b7a1ae7aaae539d03ee9eb5668d986daee5f741ecb8ba631df74e763701123587d82632ad5791e5b937f7bf5f8c8ba96df2fbf01f9125381a402789c33343030333151c84e2d28d12ba928615850b4bbe5d88455699b1336c60bb94e7593b40e580400ecf00de4b301789c734a4dcb2f4a5528c94855284a2dcb4c2dd7e30200451a069fcbb3826c97abdac71863c4c5af9d4cb787eaf097');
INSERT INTO public.packs VALUES ('f8720511abd14148ec83d977b36cddaf29dda334', 0, '65e9bb1f518c58607a851768ec0a343fc3757fa4', '01a2ca92-259e-718f-b01c-e4d6cc9a9686', '\x5041434b0000000200000001960e789c95cb3b0ec2301000d1dea7708f8c36cefa8710a2a2a2e402eb6443221c2c390e88db43010760aa695e2dccd212697076006ebdef881131f6117ce468c8b7ae87606d6014b4d6311799f2fd3ad29ae4fe77c7943b4a635eea41362e781b3080911bf824ba3ccf53adfc3714851f133f85384d65a9b296d75688f357aa0b2db79d240fe48de9950b5a2b1c06af2262a31a6b50035a6889c41b7e864577e3b9bf26e50f5fbaea30b5cb17324be91f551a0b');
INSERT INTO public.packs VALUES ('9f6020ea0906023aea2f94780e309764a786f8f2', 0, '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '01a2ca92-2a17-72bf-9665-27b74dffd0e7', '\x5041434b00000002000000039111789c9d8e4d0ac2301085f73945f6822466263f20e21d3cc12499d8429b9436f5fc76a17bf12ddffb3e787d6596899c45ca881674c810a366cd9704ce5170d9249dfca51440b1d0cab54b8cca6131c7ae1543709efc21598aaa04049350e5c83119417b1fda2aa7569f03ed93bc6e95966d68fdfeadce637dd134e69bd42e781b20282b4fea88486d9ec7def95f5f3c3eb06cf5f7cb6ff7ee5383a402789c33343030333151c84e2d28d12ba92861e852582faf29bdf2f50b8ecb86af56bf3a304fcdde1300e14b0e61b201789c734a4dcb2f4a5528c900e2ccdcd4223d2e003dd5062e8e22347ffe60b8eb8095c99773b248f0369bcc23');
INSERT INTO public.projects VALUES ('01a2ca92-226c-7041-a577-811e68aceb60', 'default', NULL, NULL, NULL, '2026-12-31 05:28:24.426748+00');
INSERT INTO public.sessions VALUES ('01a2ca92-226d-73b2-8526-135786389325', '01a2ca92-226c-7041-a577-811e68aceb60', 'default', NULL, 'admin', NULL, '01a2ca92-226d-73b2-8526-1358394fe3fc', 'session', NULL, NULL, NULL, '2026-12-31 05:28:24.426748+00', NULL, NULL);
INSERT INTO public.sessions VALUES ('01a2ca92-259d-74b9-b361-9162b0db71d5', '01a2ca92-226c-7041-a577-811e68aceb60', 'default', NULL, 'admin', NULL, '01a2ca92-259e-718f-b01c-e4d6cc9a9686', 'session', NULL, NULL, NULL, '2026-12-31 05:28:25.239363+00', NULL, NULL);
INSERT INTO public.sessions VALUES ('01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', '01a2ca92-226c-7041-a577-811e68aceb60', 'default', NULL, 'admin', NULL, '01a2ca92-2a17-72bf-9665-27b74dffd0e7', 'session', NULL, NULL, NULL, '2026-12-31 05:28:26.389491+00', NULL, NULL);
INSERT INTO public.submissions VALUES ('5654b512-7aef-4858-bc22-0d6aa35295da', '01a2ca92-226c-7041-a577-811e68aceb60', 'a80a855d-7922-4ff8-b441-1654204603aa', '01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', 'AWAITING_REVIEW', 'f8720511abd14148ec83d977b36cddaf29dda334', 'f8720511abd14148ec83d977b36cddaf29dda334', '5b075f347710e4978a84bb6ab0f9543c50dbebc3', 'First try.', '{}', '{}', '{}', '[{"path":"kept.txt","renamed_from":null,"added":1,"removed":0}]', '\x64696666202d2d67697420612f6b6570742e74787420622f6b6570742e7478740a6e65772066696c65206d6f6465203130303634340a696e64657820303030303030302e2e613037326262380a2d2d2d202f6465762f6e756c6c0a2b2b2b20622f6b6570742e7478740a4040202d302c30202b312040400a2b4265666f726520746865207265766965772e0a', false, '{}', NULL, NULL, '2026-12-31 05:28:25.994504+00', '2026-12-31 05:28:26.319601+00');
INSERT INTO public.tasks VALUES ('f3b50011-a8f6-423a-b238-c05b5786e65f', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-226d-73b2-8526-135786389325', NULL, 'f3b50011-a8f6-423a-b238-c05b5786e65f', NULL, 'approval', 'approval', '{"checks":[{"name":"kept","run":"test -f kept.txt","timeout_seconds":null}],"external_gates":[],"setup":null,"protected_paths":[],"review":true,"manual_completion":false,"repair_rounds":3,"delivery":"branch","ci_checks":[],"ci_timeout_seconds":7200,"gated_tools":[],"approve_splits":false,"approval_timeout_seconds":null,"effects":{},"mcp_servers":[],"budget":null,"daily_budget":null,"reviewers":[],"completers":[],"reconcilers":[]}', 0, 'WAITING', '{"code":"approval","message":"Needs approval: shell echo approved"}', '01a2ca92-227a-71c8-871c-50063f011a93', NULL, 0, NULL, NULL, true, false, true, NULL, 'admin', '2026-12-31 05:28:24.438772+00', '2026-12-31 05:28:25.203566+00');
INSERT INTO public.tasks VALUES ('1e88ca85-d1c3-44ce-8dbf-edb735513c91', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-2a17-72bf-9665-27b6b6ddb8d1', NULL, '1e88ca85-d1c3-44ce-8dbf-edb735513c91', NULL, 'timer', 'timer', '{"checks":[{"name":"kept","run":"test -f kept.txt","timeout_seconds":null}],"external_gates":[],"setup":null,"protected_paths":[],"review":true,"manual_completion":false,"repair_rounds":3,"delivery":"branch","ci_checks":[],"ci_timeout_seconds":7200,"gated_tools":[],"approve_splits":false,"approval_timeout_seconds":null,"effects":{},"mcp_servers":[],"budget":null,"daily_budget":null,"reviewers":[],"completers":[],"reconcilers":[]}', 0, 'WAITING', '{"code":"timer","message":"Waiting for at most 10s."}', '01a2ca92-2a21-7144-9487-3619640a7481', NULL, 0, NULL, NULL, true, false, true, NULL, 'admin', '2026-12-31 05:28:26.395461+00', '2026-12-31 05:28:26.763021+00');
INSERT INTO public.tasks VALUES ('a80a855d-7922-4ff8-b441-1654204603aa', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-259d-74b9-b361-9162b0db71d5', NULL, 'a80a855d-7922-4ff8-b441-1654204603aa', NULL, 'review', 'review', '{"checks":[{"name":"kept","run":"test -f kept.txt","timeout_seconds":null}],"external_gates":[],"setup":null,"protected_paths":[],"review":true,"manual_completion":false,"repair_rounds":3,"delivery":"branch","ci_checks":[],"ci_timeout_seconds":7200,"gated_tools":[],"approve_splits":false,"approval_timeout_seconds":null,"effects":{},"mcp_servers":[],"budget":null,"daily_budget":null,"reviewers":[],"completers":[],"reconcilers":[]}', 0, 'IN_REVIEW', '{"code":"awaiting_review","message":"The checks passed. The change needs a review."}', '01a2ca92-25a5-70d4-8f0d-c5a13b8fa8d3', '5654b512-7aef-4858-bc22-0d6aa35295da', 0, NULL, NULL, true, false, true, NULL, 'admin', '2026-12-31 05:28:25.249385+00', '2026-12-31 05:28:26.323625+00');
INSERT INTO public.waits VALUES ('e42805e7-1989-40b7-9c57-2769b649f730', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-227a-71c8-871c-50063f011a93', 'f3b50011-a8f6-423a-b238-c05b5786e65f', 'APPROVAL', 'OPEN', true, '01a2ca92-254c-7166-be58-991eed1a7530', '01a2ca92-254c-7166-be58-991eed1a7530', NULL, '{"type":"approval","invocation_id":"01a2ca92-254c-7166-be58-991eed1a7530","tool":"shell","arguments":{"command":"echo approved"},"reason":"`echo approved` needs approval.","parameters":{"type":"object","additionalProperties":false,"properties":{"command":{"type":"string","description":"Bash source; it may have several lines."},"timeout_seconds":{"type":["integer","null"],"format":"uint64","minimum":1,"description":"The command is killed after this many seconds."},"background":{"type":["boolean","null"],"description":"Return a process id at once and leave the command running. Default: false."}},"required":["command"]}}', NULL, NULL, '2026-12-31 05:28:25.180017+00', NULL);
INSERT INTO public.waits VALUES ('7a5a4a2f-1fe8-4ad2-9b70-d8814ff02053', '01a2ca92-226c-7041-a577-811e68aceb60', '01a2ca92-2a21-7144-9487-3619640a7481', '1e88ca85-d1c3-44ce-8dbf-edb735513c91', 'TIMER', 'OPEN', false, '01a2ca92-2b76-7648-a211-c0d8b9299633', NULL, '2026-12-31 05:28:36.7562+00', '{"type":"timer","seconds":10}', NULL, NULL, '2026-12-31 05:28:26.756201+00', NULL);
INSERT INTO public.workers OVERRIDING SYSTEM VALUE VALUES ('01a2ca92-20ed-71de-9532-d6bd29ef1c1f', 1, '01a2ca92-20e2-7153-aa65-9955202b0172', 'vm:29983', 'longhaul bf7711c8-8d1c-4e05-a820-e53762e02151', false, NULL, '2026-12-31 05:28:24.093712+00');
INSERT INTO public.workspaces VALUES ('01a2ca92-226d-73b2-8526-1358394fe3fc', '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '010dbb083723324b1191f5672341c9950a812f7a', '01a2ca92-20e2-7153-aa65-9955202b0172', NULL);
INSERT INTO public.workspaces VALUES ('01a2ca92-259e-718f-b01c-e4d6cc9a9686', '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '65e9bb1f518c58607a851768ec0a343fc3757fa4', '01a2ca92-20e2-7153-aa65-9955202b0172', NULL);
INSERT INTO public.workspaces VALUES ('01a2ca92-2a17-72bf-9665-27b74dffd0e7', '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '5b075f347710e4978a84bb6ab0f9543c50dbebc3', '9f6020ea0906023aea2f94780e309764a786f8f2', '01a2ca92-20e2-7153-aa65-9955202b0172', NULL);
SELECT pg_catalog.setval('public.fences', 4, true);
SELECT pg_catalog.setval('public.mail_id_seq', 1, false);
SELECT pg_catalog.setval('public.memory_jobs_id_seq', 1, false);
SELECT pg_catalog.setval('public.merges_id_seq', 1, false);
SELECT pg_catalog.setval('public.nudges_id_seq', 1, false);
SELECT pg_catalog.setval('public.outbox_number_seq', 1, false);
SELECT pg_catalog.setval('public.signals_id_seq', 1, false);
SELECT pg_catalog.setval('public.unnumbered_events_id_seq', 22, true);
SELECT pg_catalog.setval('public.workers_number_seq', 1, true);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.attachments
    ADD CONSTRAINT attachments_pkey PRIMARY KEY (evidence_id, number);
ALTER TABLE ONLY public.budgets
    ADD CONSTRAINT budgets_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.compactions
    ADD CONSTRAINT compactions_pkey PRIMARY KEY (session_id, resume_from);
ALTER TABLE ONLY public.daily_spend
    ADD CONSTRAINT daily_spend_pkey PRIMARY KEY (project_id, day, model, shard);
ALTER TABLE ONLY public.decisions
    ADD CONSTRAINT decisions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.dependencies
    ADD CONSTRAINT dependencies_pkey PRIMARY KEY (task_id, depends_on);
ALTER TABLE ONLY public.draft_comments
    ADD CONSTRAINT draft_comments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.evidence
    ADD CONSTRAINT evidence_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.executions
    ADD CONSTRAINT executions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_submission_id_attempt_position_key UNIQUE (submission_id, attempt, "position");
ALTER TABLE ONLY public.hosts
    ADD CONSTRAINT hosts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (project_id, key);
ALTER TABLE ONLY public.invocations
    ADD CONSTRAINT invocations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_task_id_key UNIQUE (task_id);
ALTER TABLE ONLY public.journal
    ADD CONSTRAINT journal_pkey PRIMARY KEY (session_id, seq);
ALTER TABLE ONLY public.mail
    ADD CONSTRAINT mail_pkey PRIMARY KEY (execution_id, id);
ALTER TABLE ONLY public.memories
    ADD CONSTRAINT memories_pkey PRIMARY KEY (project_id, user_name);
ALTER TABLE ONLY public.memory_jobs
    ADD CONSTRAINT memory_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.memory_jobs
    ADD CONSTRAINT memory_jobs_project_id_user_name_session_id_key UNIQUE NULLS NOT DISTINCT (project_id, user_name, session_id);
ALTER TABLE ONLY public.memory_marks
    ADD CONSTRAINT memory_marks_pkey PRIMARY KEY (session_id);
ALTER TABLE ONLY public.memory_notes
    ADD CONSTRAINT memory_notes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.merges
    ADD CONSTRAINT merges_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.merges
    ADD CONSTRAINT merges_task_id_commit_key UNIQUE (task_id, commit);
ALTER TABLE ONLY public.notifiers
    ADD CONSTRAINT notifiers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.nudges
    ADD CONSTRAINT nudges_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.offers
    ADD CONSTRAINT offers_pkey PRIMARY KEY (task_id);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.packs
    ADD CONSTRAINT packs_pkey PRIMARY KEY (commit, piece);
ALTER TABLE ONLY public.projects
    ADD CONSTRAINT projects_name_key UNIQUE (name);
ALTER TABLE ONLY public.projects
    ADD CONSTRAINT projects_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.pull_requests
    ADD CONSTRAINT pull_requests_pkey PRIMARY KEY (task_id);
ALTER TABLE ONLY public.reviews
    ADD CONSTRAINT reviews_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (sha256);
ALTER TABLE ONLY public.signals
    ADD CONSTRAINT signals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.skills
    ADD CONSTRAINT skills_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT submissions_execution_id_key UNIQUE (execution_id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT submissions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_sha256_key UNIQUE (sha256);
ALTER TABLE ONLY public.unnumbered_events
    ADD CONSTRAINT unnumbered_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.waits
    ADD CONSTRAINT waits_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.workspaces
    ADD CONSTRAINT workspaces_pkey PRIMARY KEY (id);
CREATE INDEX claims_by_execution ON public.claims USING btree (execution_id);
CREATE INDEX claims_due ON public.claims USING btree (expires_at) WHERE (status = 'HELD'::text);
CREATE UNIQUE INDEX claims_handed_in ON public.claims USING btree (execution_id) WHERE (status = 'HANDED_IN'::text);
CREATE INDEX daily_top_ups_by_day ON public.daily_top_ups USING btree (project_id, day);
CREATE INDEX decisions_by_age ON public.decisions USING btree (created_at, id);
CREATE INDEX decisions_by_execution ON public.decisions USING btree (execution_id);
CREATE INDEX decisions_by_project ON public.decisions USING btree (project_id, created_at, id);
CREATE INDEX decisions_by_task ON public.decisions USING btree (task_id) WHERE (task_id IS NOT NULL);
CREATE INDEX decisions_proposed ON public.decisions USING btree (created_at, id) WHERE (status = 'PROPOSED'::text);
CREATE INDEX dependencies_awaiting ON public.dependencies USING btree (depends_on) WHERE (status = 'OPEN'::text);
CREATE INDEX dependencies_unmet ON public.dependencies USING btree (task_id, status) WHERE (status <> 'DONE'::text);
CREATE INDEX draft_comments_by_author ON public.draft_comments USING btree (submission_id, author);
CREATE INDEX events_by_project ON public.events USING btree (project_id, id);
CREATE INDEX events_by_task ON public.events USING btree (task_id, id) WHERE (task_id IS NOT NULL);
CREATE INDEX evidence_by_age ON public.evidence USING btree (created_at, id);
CREATE INDEX evidence_by_execution ON public.evidence USING btree (execution_id);
CREATE INDEX evidence_by_project ON public.evidence USING btree (project_id, created_at, id);
CREATE INDEX evidence_by_task ON public.evidence USING btree (task_id) WHERE (task_id IS NOT NULL);
CREATE INDEX executions_by_budget ON public.executions USING btree (budget_id) WHERE (budget_id IS NOT NULL);
CREATE INDEX executions_by_root ON public.executions USING btree (root_id) WHERE (root_id IS NOT NULL);
CREATE INDEX executions_by_session ON public.executions USING btree (session_id, created_at);
CREATE INDEX executions_by_task ON public.executions USING btree (task_id) WHERE (task_id IS NOT NULL);
CREATE INDEX executions_crashed ON public.executions USING btree (id) WHERE ((status = 'READY'::text) AND (crashes > 0));
CREATE UNIQUE INDEX executions_one_per_session ON public.executions USING btree (session_id) WHERE ((ended_at IS NULL) AND (ready_at IS NOT NULL));
CREATE INDEX executions_ready ON public.executions USING btree (project_id, lane, priority DESC, ready_at) WHERE ((status = 'READY'::text) AND (ready_at IS NOT NULL) AND may_run);
CREATE INDEX executions_running ON public.executions USING btree (worker_id) WHERE (worker_id IS NOT NULL);
CREATE INDEX executions_sharing ON public.executions USING btree (shared_workspace) WHERE ((shared_workspace IS NOT NULL) AND (ended_at IS NULL));
CREATE INDEX executions_unreported ON public.executions USING btree (parent_id) WHERE ((parent_id IS NOT NULL) AND (NOT is_reported));
CREATE INDEX facts_by_age ON public.facts USING btree (created_at, id);
CREATE INDEX facts_by_execution ON public.facts USING btree (execution_id);
CREATE INDEX facts_by_project ON public.facts USING btree (project_id, created_at, id);
CREATE INDEX facts_by_task ON public.facts USING btree (task_id) WHERE (task_id IS NOT NULL);
CREATE INDEX gates_due ON public.gates USING btree (deadline) WHERE ((deadline IS NOT NULL) AND (evidence_id IS NULL));
CREATE INDEX invocations_by_execution ON public.invocations USING btree (execution_id, started_at, id);
CREATE INDEX invocations_unsettled ON public.invocations USING btree (execution_id) WHERE (ended_at IS NULL);
CREATE INDEX jobs_ready ON public.jobs USING btree (project_id, ready_at) WHERE (worker_id IS NULL);
CREATE INDEX jobs_running ON public.jobs USING btree (worker_id) WHERE (worker_id IS NOT NULL);
CREATE INDEX memory_jobs_due ON public.memory_jobs USING btree (not_before);
CREATE INDEX memory_notes_by_age ON public.memory_notes USING btree (project_id, user_name, created_at);
CREATE INDEX memory_notes_by_words ON public.memory_notes USING gin (to_tsvector('english'::regconfig, text));
CREATE INDEX merges_by_execution ON public.merges USING btree (execution_id) WHERE (execution_id IS NOT NULL);
CREATE INDEX merges_pending ON public.merges USING btree (task_id, id) WHERE (conflicts IS NULL);
CREATE INDEX offers_open ON public.offers USING btree (execution_id) WHERE is_open;
CREATE INDEX outbox_by_queue ON public.outbox USING btree (queue, number);
CREATE INDEX packs_by_parent ON public.packs USING btree (parent) WHERE (piece = 0);
CREATE INDEX packs_by_workspace ON public.packs USING btree (workspace_id) WHERE (piece = 0);
CREATE INDEX reviews_by_submission ON public.reviews USING btree (submission_id);
CREATE UNIQUE INDEX sessions_by_channel ON public.sessions USING btree (project_id, channel_key) WHERE ((channel_key IS NOT NULL) AND (closed_at IS NULL));
CREATE INDEX sessions_by_user ON public.sessions USING btree (project_id, user_name, created_at);
CREATE INDEX sessions_by_workspace ON public.sessions USING btree (workspace_id);
CREATE INDEX sign_ins_by_expiry ON public.sign_ins USING btree (expires_at);
CREATE INDEX signals_by_name ON public.signals USING btree (task_id, name, id);
CREATE INDEX skills_by_age ON public.skills USING btree (created_at, id);
CREATE INDEX skills_drafted ON public.skills USING btree (created_at, id) WHERE (status = 'DRAFT'::text);
CREATE UNIQUE INDEX skills_in_use ON public.skills USING btree (project_id, name) WHERE (status = 'ACTIVE'::text);
CREATE INDEX submissions_by_age ON public.submissions USING btree (created_at, id);
CREATE INDEX submissions_by_project ON public.submissions USING btree (project_id, created_at, id);
CREATE INDEX submissions_by_task ON public.submissions USING btree (task_id);
CREATE UNIQUE INDEX submissions_one_live ON public.submissions USING btree (task_id) WHERE (status = ANY (ARRAY['CHECKING'::text, 'AWAITING_REVIEW'::text, 'AWAITING_COMPLETION'::text, 'DELIVERING'::text, 'ACCEPTED'::text]));
CREATE INDEX submissions_to_review ON public.submissions USING btree (updated_at, id) WHERE (status = ANY (ARRAY['AWAITING_REVIEW'::text, 'AWAITING_COMPLETION'::text]));
CREATE INDEX submissions_to_review_by_project ON public.submissions USING btree (project_id, updated_at, id) WHERE (status = ANY (ARRAY['AWAITING_REVIEW'::text, 'AWAITING_COMPLETION'::text]));
CREATE INDEX tasks_blocked ON public.tasks USING btree (updated_at, id) WHERE (status = 'BLOCKED'::text);
CREATE INDEX tasks_by_age ON public.tasks USING btree (created_at, id);
CREATE INDEX tasks_by_parent ON public.tasks USING btree (parent_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX tasks_by_project ON public.tasks USING btree (project_id, created_at, id);
CREATE INDEX tasks_by_project_status ON public.tasks USING btree (project_id, status, created_at, id);
CREATE INDEX tasks_by_root ON public.tasks USING btree (root_id) WHERE (parent_id IS NOT NULL);
CREATE INDEX tasks_by_session ON public.tasks USING btree (session_id, created_at);
CREATE INDEX tasks_by_status ON public.tasks USING btree (status, created_at, id);
CREATE UNIQUE INDEX tasks_one_per_session ON public.tasks USING btree (session_id) WHERE (status <> ALL (ARRAY['DONE'::text, 'CANCELLED'::text]));
CREATE INDEX waits_by_age ON public.waits USING btree (created_at, id);
CREATE INDEX waits_by_project ON public.waits USING btree (project_id, created_at, id);
CREATE INDEX waits_by_status ON public.waits USING btree (status, created_at, id);
CREATE INDEX waits_by_task ON public.waits USING btree (task_id) WHERE (task_id IS NOT NULL);
CREATE INDEX waits_due ON public.waits USING btree (deadline) WHERE ((status = 'OPEN'::text) AND (deadline IS NOT NULL));
CREATE INDEX waits_for_budget ON public.waits USING btree (project_id) WHERE ((status = 'OPEN'::text) AND (kind = 'BUDGET'::text));
CREATE INDEX waits_for_people ON public.waits USING btree (created_at, id) WHERE ((status = 'OPEN'::text) AND needs_person);
CREATE INDEX waits_for_people_by_project ON public.waits USING btree (project_id, created_at, id) WHERE ((status = 'OPEN'::text) AND needs_person);
CREATE INDEX waits_for_processes ON public.waits USING btree (invocation_id) WHERE ((status = 'OPEN'::text) AND (kind = 'ASYNC_OPERATION'::text) AND (invocation_id IS NOT NULL));
CREATE INDEX waits_open ON public.waits USING btree (execution_id) WHERE (status = 'OPEN'::text);
ALTER TABLE ONLY public.attachments
    ADD CONSTRAINT attachments_evidence_id_fkey FOREIGN KEY (evidence_id) REFERENCES public.evidence(id);
ALTER TABLE ONLY public.claims
    ADD CONSTRAINT claims_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.daily_top_ups
    ADD CONSTRAINT daily_top_ups_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.decisions
    ADD CONSTRAINT decisions_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.decisions
    ADD CONSTRAINT decisions_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.dependencies
    ADD CONSTRAINT dependencies_depends_on_fkey FOREIGN KEY (depends_on) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.dependencies
    ADD CONSTRAINT dependencies_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.draft_comments
    ADD CONSTRAINT draft_comments_submission_id_fkey FOREIGN KEY (submission_id) REFERENCES public.submissions(id);
ALTER TABLE ONLY public.evidence
    ADD CONSTRAINT evidence_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.evidence
    ADD CONSTRAINT evidence_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_superseded_by_fkey FOREIGN KEY (superseded_by) REFERENCES public.facts(id);
ALTER TABLE ONLY public.facts
    ADD CONSTRAINT facts_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_evidence_id_fkey FOREIGN KEY (evidence_id) REFERENCES public.evidence(id);
ALTER TABLE ONLY public.gates
    ADD CONSTRAINT gates_submission_id_fkey FOREIGN KEY (submission_id) REFERENCES public.submissions(id);
ALTER TABLE ONLY public.invocations
    ADD CONSTRAINT invocations_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_submission_id_fkey FOREIGN KEY (submission_id) REFERENCES public.submissions(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.mail
    ADD CONSTRAINT mail_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.merges
    ADD CONSTRAINT merges_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.notifiers
    ADD CONSTRAINT notifiers_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.offers
    ADD CONSTRAINT offers_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.offers
    ADD CONSTRAINT offers_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.pull_requests
    ADD CONSTRAINT pull_requests_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.reviews
    ADD CONSTRAINT reviews_submission_id_fkey FOREIGN KEY (submission_id) REFERENCES public.submissions(id);
ALTER TABLE ONLY public.signals
    ADD CONSTRAINT signals_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.skills
    ADD CONSTRAINT skills_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT submissions_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.submissions
    ADD CONSTRAINT submissions_task_id_fkey FOREIGN KEY (task_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_parent_id_fkey FOREIGN KEY (parent_id) REFERENCES public.tasks(id);
ALTER TABLE ONLY public.tasks
    ADD CONSTRAINT tasks_session_id_fkey FOREIGN KEY (session_id) REFERENCES public.sessions(id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_project_id_fkey FOREIGN KEY (project_id) REFERENCES public.projects(id);
ALTER TABLE ONLY public.waits
    ADD CONSTRAINT waits_execution_id_fkey FOREIGN KEY (execution_id) REFERENCES public.executions(id);
ALTER TABLE ONLY public.workers
    ADD CONSTRAINT workers_host_id_fkey FOREIGN KEY (host_id) REFERENCES public.hosts(id);
