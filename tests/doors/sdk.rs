//! A program on one of the official Python SDKs, which is talked to in lines of JSON.

use std::{process::Stdio, sync::LazyLock, time::Duration};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::*;

static PYTHON: LazyLock<String> = LazyLock::new(|| {
    let install = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install-sdks");
    let done = std::process::Command::new(install).output().unwrap();
    assert!(done.status.success(), "cannot install the SDKs: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8_lossy(&done.stdout).trim().to_owned()
});

pub struct Sdk {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Sdk {
    /// `script` is in this folder. It gets the program's path in `LONGHAUL`, and the data folder of the world's daemon.
    pub fn start(world: &World, script: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let (program, mut command) = (longhaul(world.dir()), Command::new(&*PYTHON));
        command.arg(format!("{}/tests/doors/{script}", env!("CARGO_MANIFEST_DIR"))).args(arguments);
        command.env_clear().envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env("LONGHAUL", program.get_program()).env("LONGHAUL_DATA_DIR", world.path("host-a"));
        command.envs(variables.iter().copied()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    pub async fn next(&mut self) -> Value {
        let line = tokio::time::timeout(Duration::from_secs(120), self.lines.next_line()).await;
        serde_json::from_str(&line.expect("the client says more").unwrap().expect("the client goes on"))
            .unwrap()
    }

    pub async fn send(&mut self, name: &str, arguments: Value) {
        let line = format!("{}\n", json!([name, arguments]));
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
    }

    pub async fn call(&mut self, name: &str, arguments: Value) -> Value {
        self.send(name, arguments).await;
        self.next().await
    }

    pub async fn close(mut self) {
        drop(self.child.stdin.take());
        assert!(self.child.wait().await.unwrap().success());
    }
}
