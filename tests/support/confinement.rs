//! Whether the `local` sandbox can run here. A container with Docker's default rights forbids its namespaces.

use std::{
    env,
    io::{self, Write},
    process::Command,
    sync::LazyLock,
};

static TRIAL: LazyLock<Result<(), String>> = LazyLock::new(|| {
    let arguments = "--unshare-user-try --unshare-pid --unshare-net --ro-bind / / --proc /proc true";
    let outcome = match Command::new("bwrap").args(arguments.split(' ')).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
        Err(error) => Err(format!("cannot run `bwrap`: {error}")),
    };
    if let (Err(why), Some(_)) = (&outcome, env::var_os("LONGHAUL_TEST_NEEDS_BUBBLEWRAP")) {
        panic!("LONGHAUL_TEST_NEEDS_BUBBLEWRAP is set, but {why}");
    }
    outcome
});

/// Where it cannot, a test that only needs its commands run has them run in the `host` sandbox.
pub fn works() -> bool {
    TRIAL.is_ok()
}

/// For a test of confinement itself. If there is none to test, it says so.
pub fn is_skipped() -> bool {
    if let Err(why) = &*TRIAL {
        // Unlike `eprintln!`, this shows for a test that passes.
        let test = std::thread::current();
        let _ = writeln!(io::stderr(), "SKIPPED bubblewrap in {}: {why}", test.name().unwrap_or_default());
    }
    !works()
}
