//! Holds a daemon at one exact write, by a trigger that waits for a lock of the test's.

use sqlx::{AssertSqlSafe, PgConnection};

use crate::support::{World, until};

const DEFERRED: &str = "deferrable initially deferred";

pub struct Tripwire(PgConnection);

impl Tripwire {
    /// Holds the `nth` commit, from 1, that moves a task on. The daemon has sent COMMIT by then.
    pub async fn at_commit(world: &World, nth: i64) -> Self {
        let tables = ["journal", "tasks", "workspaces", "waits", "gates"];
        Self::set(world, &tables, DEFERRED, "true", nth).await
    }

    /// Holds the first commit of a journal entry whose stored form has `text` in it.
    pub async fn at_entry(world: &World, text: &str) -> Self {
        Self::set(world, &["journal"], DEFERRED, &entry_has(text), 1).await
    }

    /// As [`Self::at_entry`], but in the middle of the transaction, with its rows locked.
    pub async fn inside_entry(world: &World, text: &str) -> Self {
        Self::set(world, &["journal"], "", &entry_has(text), 1).await
    }

    async fn set(world: &World, tables: &[&str], timing: &str, condition: &str, nth: i64) -> Self {
        // A sequence does not roll back, so the wire springs once.
        let mut statements = format!(
            "select pg_advisory_lock(1);
             create sequence tripwire_count;
             create function tripwire() returns trigger language plpgsql as $$ begin
                 if current_setting('tripwire.counted', true) is distinct from 'yes' then
                     perform set_config('tripwire.counted', 'yes', true);
                     if nextval('tripwire_count') = {nth} then perform pg_advisory_xact_lock(1); end if;
                 end if;
                 return null;
             end $$;"
        );
        for table in tables {
            statements += &format!(
                "create constraint trigger tripwire after insert or update on {table} {timing}
                 for each row when ({condition}) execute function tripwire();"
            );
        }
        let mut wire = Self(world.database.connect().await);
        wire.run(statements).await;
        wire
    }

    /// How many transactions have come to the wire.
    pub async fn count(&mut self) -> i64 {
        sqlx::query_scalar("select last_value from tripwire_count").fetch_one(&mut self.0).await.unwrap()
    }

    /// Waits until a transaction is held, and returns its backend.
    pub async fn sprung(&mut self) -> i32 {
        until("the tripwire has sprung", async || {
            let held = "select pid from pg_locks
                        where locktype = 'advisory' and not granted and pg_backend_pid() = any(pg_blocking_pids(pid))";
            sqlx::query_scalar(held).fetch_optional(&mut self.0).await.unwrap()
        })
        .await
    }

    /// Lets the transaction go on.
    pub async fn let_go(&mut self) {
        self.run("select pg_advisory_unlock(1)".to_owned()).await;
    }

    /// Returns once the held commit has taken effect, whether or not its daemon is there to hear it.
    pub async fn commit(mut self) {
        self.let_go().await;
        self.run("select pg_advisory_lock(1)".to_owned()).await;
    }

    /// As if the daemon had died before it sent COMMIT.
    pub async fn roll_back(mut self) {
        let backend = self.sprung().await;
        self.run(format!("select pg_terminate_backend({backend}, 60000)")).await;
    }

    async fn run(&mut self, statements: String) {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut self.0).await.unwrap();
    }
}

fn entry_has(text: &str) -> String {
    format!("position('{text}'::bytea in new.body) > 0")
}
