//! Daemons under faults of their processes, their connections and their database.
//!
//! | Module | Job |
//! |---|---|
//! | `rig` | A private Postgres, and daemons that each reach it through a link that can fail |
//! | `agent`, `outside`, `client` | The work: a model, the world that its commands act on, and a person |
//! | `faults` | The seeded plan of faults |
//! | `checker` | Counts broken promises from what those three and an audit saw |
//! | `run`, `outages`, `takeover` | The chaos run, single outages, and the benchmark |

mod agent;
mod checker;
mod client;
mod faults;
mod outages;
mod outside;
mod rig;
mod run;
mod takeover;

/// Daemons have process groups of their own, so on Ctrl-C only dropping `work` ends them.
async fn unless_interrupted(work: impl Future<Output = ()>) {
    tokio::select! {
        () = work => {}
        _ = tokio::signal::ctrl_c() => panic!("interrupted"),
    }
}
