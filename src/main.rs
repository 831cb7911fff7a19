use std::{env, process::ExitCode};

fn main() -> ExitCode {
    match env::args_os().skip(1).collect::<Vec<_>>().as_slice() {
        [verb, dir] if verb == "__shim" => longhaul::run_shim(dir.as_ref()),
        _ => ExitCode::FAILURE,
    }
}
