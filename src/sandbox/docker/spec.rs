//! What a sandbox container is made of: its image, limits, privileges and mounts.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use bollard::models::{ContainerCreateBody, HealthConfig, HostConfig, Mount, MountType};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{HOST_LABEL, KIT_LABEL, OWNER_LABEL, engine::Engine, inside::RECORDS};
use crate::sandbox::{
    Place, SandboxError, SandboxSettings, WORKSPACE,
    home::CACHE,
    kit::{KIT, Kit},
};

/// `NanoCpus` would be refused on a machine with fewer cores than the limit.
const CPU_PERIOD_MICROSECONDS: i64 = 100_000;

pub(super) struct Spec {
    /// The same for the same owner, folder and settings, so that rivals make one container.
    pub(super) name: String,
    pub(super) body: ContainerCreateBody,
}

pub(super) struct Parts<'a> {
    pub(super) host: Uuid,
    pub(super) settings: &'a SandboxSettings,
    pub(super) place: &'a Place,
    pub(super) records: &'a Path,
    pub(super) hidden: &'a [PathBuf],
    pub(super) kit: &'a Kit,
}

impl Spec {
    pub(super) fn new(engine: &Engine, parts: &Parts) -> Result<Self, SandboxError> {
        let Parts { host, settings, place, kit, .. } = *parts;

        let memory = i64::try_from(settings.memory.as_u64()).unwrap_or(i64::MAX);
        let strings = |words: &[&str]| Some(words.iter().map(|word| (*word).to_owned()).collect());
        let mut body = ContainerCreateBody {
            image: Some(settings.image.clone()),
            entrypoint: Some(kit.command(KIT, ["__contained", "idle"])),
            // Only longhaul's own processes stay root; see `inside`. Were another user named here, older
            // engines would give the shim none of its capabilities.
            user: Some("0:0".to_owned()),
            working_dir: Some("/".to_owned()),
            // The image's library would not fit the kit's.
            env: strings(&["LD_PRELOAD="]),
            healthcheck: Some(HealthConfig { test: strings(&["NONE"]), ..Default::default() }),
            stop_signal: Some("SIGKILL".to_owned()),
            host_config: Some(HostConfig {
                mounts: Some(mounts(engine, parts)?),
                network_mode: (!settings.network).then(|| "none".to_owned()),
                cpu_period: Some(CPU_PERIOD_MICROSECONDS),
                cpu_quota: Some((settings.cpus * CPU_PERIOD_MICROSECONDS as f64) as i64),
                memory: Some(memory),
                memory_swap: Some(memory),
                pids_limit: Some(settings.processes.into()),
                cap_drop: strings(&["ALL"]),
                // For the shim. A command loses them with root, and cannot gain any.
                cap_add: strings(&["SETUID", "SETGID", "KILL"]),
                security_opt: strings(&["no-new-privileges"]),
                init: Some(false),
                ..Default::default()
            }),
            ..Default::default()
        };
        // A mount keeps showing the old folder when a new one takes its path.
        let folder = fs::metadata(&place.files).map_err(SandboxError::io("cannot open the workspace"))?.ino();
        let identity = serde_json::json!([host, place.owner, folder, body]).to_string();
        let labels = [
            (HOST_LABEL, host.to_string()),
            (OWNER_LABEL, place.owner.to_string()),
            (KIT_LABEL, kit.key.clone()),
        ];
        body.labels = Some(HashMap::from(labels.map(|(name, value)| (name.to_owned(), value))));
        Ok(Self { name: format!("longhaul-sandbox-{}", hex::encode(&Sha256::digest(identity)[..10])), body })
    }
}

fn mounts(engine: &Engine, parts: &Parts) -> Result<Vec<Mount>, SandboxError> {
    let Parts { settings, place, records, hidden, kit, .. } = *parts;
    let own = [(&*place.files, WORKSPACE, false), (&place.cache, CACHE, false), (records, RECORDS, false)];
    let own = own.into_iter().chain([(&*kit.path, KIT, true)]);
    let own = own.map(|(path, target, read_only)| (path, Path::new(target), read_only));
    settings.mounts.iter().try_for_each(|path| check_mount(path, hidden))?;
    let wanted = own.chain(settings.mounts.iter().map(|path| (&**path, &**path, true)));
    let mount = |(path, target, read_only): (&Path, &Path, bool)| {
        let real =
            path.canonicalize().map_err(SandboxError::io(format!("cannot mount {}", path.display())))?;
        Ok(Mount {
            typ: Some(MountType::BIND),
            source: Some(engine.source_of(&real)?),
            target: Some(target.display().to_string()),
            read_only: Some(read_only),
            ..Default::default()
        })
    };
    wanted.map(mount).collect()
}

fn check_mount(path: &Path, hidden: &[PathBuf]) -> Result<(), SandboxError> {
    let refuse =
        |why: &str| Err(SandboxError::Unavailable(format!("the sandbox mount {} {why}", path.display())));
    let Ok(real) = path.canonicalize() else { return refuse("does not exist") };
    let mut hidden = hidden.iter().filter_map(|path| path.canonicalize().ok());
    if let Some(secret) = hidden.find(|secret| secret.starts_with(&real) || real.starts_with(secret)) {
        return refuse(&format!("would show {}", secret.display()));
    }
    if path.starts_with(WORKSPACE) || path.starts_with(CACHE) {
        return refuse("is where the sandbox has its own files");
    }
    Ok(())
}
