//! A real Postgres database for each test.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use url::Url;
use uuid::Uuid;

/// `scripts/test` gives a server. Without one, this process starts its own, which ends when it does.
static SERVER: LazyLock<(Url, Option<Child>)> = LazyLock::new(|| {
    if let Ok(url) = std::env::var("LONGHAUL_TEST_DATABASE_URL") {
        return (url.parse().expect("LONGHAUL_TEST_DATABASE_URL is a URL"), None);
    }
    let mut keeper = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/with-postgres"))
        .args(["sh", "-c", "echo \"$LONGHAUL_TEST_DATABASE_URL\"; cat"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut url = String::new();
    BufReader::new(keeper.stdout.take().unwrap()).read_line(&mut url).unwrap();
    (url.trim().parse().expect("Postgres started; scripts/install-tools installs it"), Some(keeper))
});

/// An empty database, dropped with this value.
pub struct Database {
    name: String,
    pub url: String,
}

impl Database {
    pub async fn create() -> Self {
        let name = format!("test_{}", Uuid::new_v4().simple());
        on_server(format!("create database {name}")).await.unwrap();
        let mut url = SERVER.0.clone();
        url.set_path(&name);
        Self { name, url: url.into() }
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let _ = blocking(on_server(format!("drop database {} with (force)", self.name)));
    }
}

async fn on_server(statement: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(SERVER.0.as_str()).await?;
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await?;
    connection.close().await
}

/// Runs `work` to its end from a `Drop`, where nothing can be awaited.
pub fn blocking<T: Send>(work: impl Future<Output = T> + Send) -> T {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
