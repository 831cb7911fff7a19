//! Picks implementations, starts the loops and orders shutdown.

mod agents;
pub(crate) mod backup;
pub(crate) mod database;
pub(crate) mod doctor;
mod doors;
mod folder;
mod forge;
mod heap;
pub(crate) mod logging;
pub(crate) mod outside;
pub(crate) mod postgres;
mod recorder;
mod retention;
mod skills;
mod trial;

use std::{
    collections::BTreeMap,
    io::Write,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use axum::serve::ListenerExt;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use self::agents::Roster;
pub(crate) use self::{agents::StandIns, retention::RetentionSettings};
use crate::{
    api::{self, Api},
    config::{self, DaemonRole, Settings},
    ledger::Ledger,
    model::SetupError,
    worker::{self, Host, Webhook, Workshop},
};

pub(crate) const USUAL_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 7373);
/// How long a stopping daemon waits for requests under way, and then for its connections to close.
const LINGER: Duration = Duration::from_secs(2);

/// Runs until SIGTERM or SIGINT, then drains. A second signal cuts that short.
pub(crate) async fn serve(settings: Settings, stand_ins: StandIns) -> Result<()> {
    let (stop, stop_now) = listen_for_signals()?;
    for name in config::unknown_variables() {
        tracing::warn!("the variable {name} is not a setting, and is ignored");
    }
    allow_more_open_files();
    let roster = Arc::new(Roster::new(&settings).with(stand_ins));
    if settings.role != DaemonRole::Api {
        report_models(&roster)?;
    }
    // A worker needs no port, and answers only the health routes and the metrics on one that it is given.
    let address = settings.listen.or((settings.role != DaemonRole::Worker).then_some(USUAL_ADDRESS));
    let listener = match address {
        Some(address) => {
            Some(TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?)
        }
        None => None,
    };
    folder::prepare(&settings.data_dir())?;
    let Some(opened) = stop.run_until_cancelled(database::open(&settings)).await else { return Ok(()) };
    let (ledger, embedded) = opened?;
    roster.shelves.open(&ledger);

    let trouble = embedded.as_ref().map(postgres::Embedded::trouble);
    let ran = stop_now.run_until_cancelled(run(&settings, &ledger, trouble, roster, listener, stop)).await;
    let _ = timeout(LINGER, ledger.close()).await;
    if let Some(embedded) = embedded {
        embedded.stop().await;
    }
    ran.unwrap_or(Ok(()))
}

async fn run(
    settings: &Settings,
    ledger: &Ledger,
    database_trouble: Option<tokio::sync::watch::Receiver<Option<String>>>,
    roster: Arc<Roster>,
    listener: Option<TcpListener>,
    stop: CancellationToken,
) -> Result<()> {
    let metrics = recorder::handle();
    let (feed, retention) = (ledger.clone(), settings.retention.clone());
    let _feed = AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::join!(
            feed.relay_hints(),
            feed.keep_numbering_events(),
            recorder::keep_folding_samples(),
            heap::keep_trimming(),
            retention::keep_removing(&feed, &retention)
        )
    }));

    let mut workers = None;
    if settings.role != DaemonRole::Api {
        let host = Arc::new(folder::open_host(settings)?);
        tokio::spawn(report_sandboxes(host.clone(), roster.clone()));
        let workshop = Workshop {
            ledger: ledger.clone(),
            host,
            agents: roster.clone(),
            github: forge::github(settings)?,
            webhooks: Arc::new(webhooks(settings)?),
            settings: Arc::new(settings.worker.clone()),
        };
        workers =
            Some(AbortOnDropHandle::new(tokio::spawn(worker::run(workshop, settings.batch, stop.clone()))));
    }

    // The API outlasts the workers, so that people can watch them finish.
    let close_api = CancellationToken::new();
    let mut server = None;
    let mut greeting = "longhaul is working".to_owned();
    if let Some(listener) = listener {
        let url = local_url(listener.local_addr()?);
        let dir = settings.data_dir();
        let admin_token = folder::admin_token(&dir)?;
        let api = Api {
            ledger: ledger.clone(),
            patches: doors::patches(settings, ledger),
            catalog: roster.clone(),
            database_trouble,
            admin_token,
            github_secret: forge::webhook_secret(settings),
            metrics,
            shutdown: close_api.clone(),
        };
        let router = if settings.role == DaemonRole::Worker {
            api::health_router(api)
        } else {
            if let Err(error) = folder::write_client_token(&dir, &api::client_token(&api.admin_token)) {
                tracing::warn!(%error, "cannot note the client's token; `mcp` and `claim` will need LONGHAUL_TOKEN");
            }
            if let Err(error) = std::fs::write(dir.url(), &url) {
                tracing::warn!(%error, "cannot note the API's address; commands will need LONGHAUL_URL");
            }
            settings.limits.guard(doors::router(api, roster.agents().keys().cloned().collect()))
        };
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, router.into_make_service())
            .with_graceful_shutdown(close_api.clone().cancelled_owned());
        server = Some(AbortOnDropHandle::new(tokio::spawn(serving.into_future())));
        greeting = format!("longhaul is listening on {url}");
    }
    // Whoever started the daemon may not be reading, which is no reason to stop.
    let _ = writeln!(std::io::stdout(), "{greeting}");

    match workers {
        Some(workers) => workers.await.context("the workers failed")?,
        None => stop.cancelled().await,
    }
    close_api.cancel();
    if let Some(server) = server {
        let _ = timeout(LINGER, server).await;
    }
    Ok(())
}

fn webhooks(settings: &Settings) -> Result<BTreeMap<String, Webhook>> {
    let mut webhooks = BTreeMap::new();
    for (name, channel) in &settings.channels {
        let Some(url) = channel.webhook.clone() else { continue };
        let signer = channel.secret_env.as_ref().map(|variable| {
            let secret = std::env::var(variable).ok().filter(|secret| !secret.trim().is_empty());
            let signer = secret.and_then(|secret| standardwebhooks::Webhook::new(secret.trim()).ok());
            signer.with_context(|| {
                format!(
                    "channels.{name}: the variable {variable} must hold a secret, as whsec_ and then base64"
                )
            })
        });
        webhooks.insert(name.clone(), Webhook { url, signer: signer.transpose()? });
    }
    Ok(webhooks)
}

fn listen_for_signals() -> Result<(CancellationToken, CancellationToken)> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let tokens = (CancellationToken::new(), CancellationToken::new());
    let stages =
        [(tokens.0.clone(), "stopping at the next step boundary"), (tokens.1.clone(), "stopping now")];
    tokio::spawn(async move {
        for (token, what) in stages {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("{what}; running commands go on");
            token.cancel();
        }
    });
    Ok(tokens)
}

/// Each model call and each command that is waited for takes file descriptors.
pub(crate) fn allow_more_open_files() {
    if let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(65_536)), hard);
    }
}

/// A missing key stops only the work that needs it. Any other fault is a mistake in the settings.
fn report_models(roster: &Roster) -> Result<()> {
    for (name, outcome) in roster.try_models() {
        match outcome {
            Ok(()) => {}
            Err(error @ SetupError::MissingKey { .. }) => {
                tracing::warn!("the model {name} cannot be used: {error}")
            }
            Err(error) => bail!("models.{name}: {error}"),
        }
    }
    Ok(())
}

async fn report_sandboxes(host: Arc<Host>, roster: Arc<Roster>) {
    for (name, agent) in roster.agents() {
        if let Err(error) = host.sandboxes.probe(&agent.sandbox).await {
            tracing::warn!("the agent {name} cannot run commands: {error}");
        }
    }
}

fn local_url(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}
