//! The machine's Docker engine, and the images that stand in for those of a registry.

use std::{
    io::{self, Write},
    process::Command,
    sync::LazyLock,
};

/// The images' tag, or why this machine cannot have them.
static TAG: LazyLock<Result<String, String>> = LazyLock::new(|| {
    let answer = Command::new("docker").arg("version").output();
    let answer = answer.map_err(|error| format!("cannot run `docker`: {error}"))?;
    if !answer.status.success() {
        return Err(String::from_utf8_lossy(&answer.stderr).trim().to_owned());
    }
    let made =
        Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/stand-in-images")).output().unwrap();
    let said = String::from_utf8_lossy(&made.stdout).trim().to_owned();
    match made.status.code() {
        Some(0) => Ok(said),
        Some(69) => Err(said),
        _ => panic!("cannot make the stand-in images: {}", String::from_utf8_lossy(&made.stderr)),
    }
});

/// An image of `scripts/stand-in-images`. With no engine there is none, and it says that the test is skipped.
pub fn stand_in(name: &str) -> Option<String> {
    let tag = TAG.as_ref().inspect_err(|why| {
        // Unlike `eprintln!`, this shows for a test that passes.
        let test = std::thread::current();
        let _ = writeln!(io::stderr(), "SKIPPED Docker in {}: {why}", test.name().unwrap_or_default());
    });
    Some(format!("longhaul-stand-in/{name}:{}", tag.ok()?))
}

/// Runs `docker`, which must succeed, and returns what it printed.
pub fn docker(arguments: &[&str]) -> String {
    let output = Command::new("docker").args(arguments).output().unwrap();
    assert!(output.status.success(), "docker {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// One line in `format` for each sandbox container of a host.
pub fn containers_of(host: &str, format: &str) -> Vec<String> {
    let filter = format!("label=longhaul.host={host}");
    docker(&["ps", "--all", "--filter", &filter, "--format", format]).lines().map(str::to_owned).collect()
}

pub fn remove_containers_of(host: &str) {
    for id in containers_of(host, "{{.ID}}") {
        // A daemon may be removing it too.
        let _ = Command::new("docker").args(["rm", "--force", &id]).output();
    }
}
