-- A browser's cookie, or a link that is good for one cookie. Each stands for a token, and ends with it.
-- The admin token is in no table, so the token is named by its hash.
create table sign_ins (
    sha256       bytea primary key,
    is_link      boolean not null,
    token_sha256 bytea not null,
    expires_at   timestamptz not null
);
create index sign_ins_by_expiry on sign_ins (expires_at);

-- Comments on lines that their author has yet to send with a review.
create table draft_comments (
    id            uuid primary key,
    submission_id uuid not null references submissions,
    author        text not null,
    comment       json not null,
    created_at    timestamptz not null default clock_timestamp()
);
create index draft_comments_by_author on draft_comments (submission_id, author);
