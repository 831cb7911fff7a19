//! What each kind of sandbox gives a command: its wrapper, user, home and variables.

use std::{
    fs,
    os::unix::fs::lchown,
    path::{Path, PathBuf},
};

use super::{
    Command, Place, SandboxError, SandboxKind, SandboxSettings, bubblewrap,
    docker::Guest,
    environment::{Environment, Variables},
    files::Files,
    home, ownership,
    record::Origin,
    shim::Launch,
    toolchains,
};

const NO_COMMANDS: &str = "the store sandbox runs no commands; \
    for checks, give it `checks = \"local\"` or `checks = \"docker\"`";

/// Also makes the workspace and the cache ready for the command.
pub(super) fn prepare(
    settings: &SandboxSettings,
    place: &Place,
    environment: &Environment,
    hidden: &[PathBuf],
    command: Command,
) -> Result<Launch, SandboxError> {
    let files = Files::open(place.files.clone())?;
    let no_cache = || SandboxError::io(format!("cannot prepare the cache {}", place.cache.display()));
    fs::create_dir_all(&place.cache).map_err(no_cache())?;
    let on_this_host = |mut variables: Variables| {
        let roots = toolchains::roots(environment);
        variables.extend(roots.map(|(name, root)| (name.to_owned(), root.display().to_string())));
        variables.extend(environment.passed(&settings.env));
        variables
    };
    let (wrapper, guest, variables) = match settings.kind {
        SandboxKind::Local => {
            ownership::take_back(&files);
            let wrapper = bubblewrap::wrapper(settings, place, environment, hidden)?;
            (wrapper, None, on_this_host(home::furnish(&place.cache).map_err(no_cache())?))
        }
        SandboxKind::Docker => {
            let guest = Guest::of_this_daemon();
            ownership::hand_over(&files, guest.uid, guest.gid);
            let mut variables = furnish_for(guest, &place.cache).map_err(no_cache())?;
            variables.extend(environment.passed_to_an_image(&settings.env));
            (Vec::new(), Some(guest), variables)
        }
        SandboxKind::Store => return Err(SandboxError::Unavailable(NO_COMMANDS.into())),
        SandboxKind::Host if !settings.network => {
            return Err(SandboxError::Unavailable(
                "the host sandbox cannot turn the network off; use kind = \"local\", or network = true"
                    .into(),
            ));
        }
        SandboxKind::Host => {
            ownership::take_back(&files);
            let own = |name: &str| Some((name.to_owned(), environment.0.get(name)?.clone()));
            (
                Vec::new(),
                None,
                on_this_host(["HOME", "CARGO_HOME", "TMPDIR"].into_iter().filter_map(own).collect()),
            )
        }
    };
    Ok(Launch {
        origin: Origin { owner: place.owner, workspace: place.files.clone(), background: command.background },
        wrapper,
        guest,
        shell: environment.shell(),
        script: command.script,
        variables,
        timeout: command.timeout,
    })
}

fn furnish_for(guest: Guest, cache: &Path) -> std::io::Result<Variables> {
    let mut variables = home::furnish(cache)?;
    if nix::unistd::geteuid().is_root() {
        lchown(cache.join(home::GIT_CONFIG), Some(guest.uid), Some(guest.gid))?;
        lchown(cache, Some(guest.uid), Some(guest.gid))?;
    }
    // The image may have no name for this user.
    variables.extend(["USER", "LOGNAME"].map(|name| (name.to_owned(), "longhaul".to_owned())));
    Ok(variables)
}
