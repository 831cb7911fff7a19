//! Which ready executions get a worker's free places.
//!
//! Each place goes to the project that has the fewest slices running, so a long queue in one project
//! cannot keep another waiting. Priority and age decide within a project, and between projects that tie.

use std::{cmp::Reverse, collections::HashMap};

use chrono::{DateTime, Utc};

use super::{ExecutionId, ProjectId};

/// The most slices that may use a model at once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ModelLimit {
    pub(crate) model: String,
    pub(crate) slices: i64,
}

#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) id: ExecutionId,
    pub(crate) project: ProjectId,
    pub(crate) project_limit: Option<i64>,
    pub(crate) model_limit: Option<ModelLimit>,
    pub(crate) priority: i16,
    pub(crate) ready_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Load {
    pub(crate) by_project: HashMap<ProjectId, i64>,
    pub(crate) by_model: HashMap<String, i64>,
    /// When this worker last served each project, as a number that grows.
    pub(crate) last_served: HashMap<ProjectId, i64>,
}

pub(crate) fn pick(mut candidates: Vec<Candidate>, mut load: Load, places: usize) -> Vec<ExecutionId> {
    candidates.sort_by_key(|candidate| (candidate.priority, Reverse(candidate.ready_at)));
    let mut queues: HashMap<ProjectId, Vec<Candidate>> = HashMap::new();
    candidates.into_iter().for_each(|candidate| queues.entry(candidate.project).or_default().push(candidate));
    let mut picked = Vec::new();
    while picked.len() < places {
        let running = |project| load.by_project.get(&project).copied().unwrap_or_default();
        let rank = |next: &Candidate| {
            (
                running(next.project),
                Reverse(next.priority),
                load.last_served.get(&next.project).copied(),
                next.ready_at,
            )
        };
        let fairest =
            queues.values_mut().filter(|queue| !queue.is_empty()).min_by_key(|queue| queue.last().map(rank));
        let Some(next) = fairest.and_then(Vec::pop) else { break };
        let using = |limit: &ModelLimit| load.by_model.get(&limit.model).copied().unwrap_or_default();
        let is_held_back = next.project_limit.is_some_and(|limit| running(next.project) >= limit)
            || next.model_limit.as_ref().is_some_and(|limit| using(limit) >= limit.slices);
        if !is_held_back {
            *load.by_project.entry(next.project).or_default() += 1;
            next.model_limit
                .into_iter()
                .for_each(|limit| *load.by_model.entry(limit.model).or_default() += 1);
            picked.push(next.id);
        }
    }
    picked
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use uuid::Uuid;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// Project 0 may run two slices, and the limited model three.
        #[test]
        fn limits_hold_no_place_is_wasted_and_no_project_gets_two_places_ahead_of_one_that_waits(
            ready in vec((0..3u128, any::<bool>(), -1..2i16), 0..30),
            places in 0..12usize,
        ) {
            let candidates: Vec<_> = ready.iter().map(|(project, is_limited, priority)| Candidate {
                id: ExecutionId::generate(),
                project: ProjectId(Uuid::from_u128(*project)),
                project_limit: (*project == 0).then_some(2),
                model_limit: is_limited.then(|| ModelLimit { model: "limited".to_owned(), slices: 3 }),
                priority: *priority,
                ready_at: DateTime::UNIX_EPOCH,
            }).collect();

            let picked = pick(candidates.clone(), Load::default(), places);

            let (taken, left): (Vec<_>, Vec<_>) = candidates.iter().partition(|candidate| picked.contains(&candidate.id));
            let share = |project| taken.iter().filter(|candidate| candidate.project == project).count();
            let on_model = taken.iter().filter(|candidate| candidate.model_limit.is_some()).count();
            prop_assert!(taken.len() <= places && share(ProjectId(Uuid::nil())) <= 2 && on_model <= 3);
            let could_run = |c: &&&Candidate| (c.project_limit.is_none() || share(c.project) < 2) && (c.model_limit.is_none() || on_model < 3);
            for waiting in left.iter().filter(could_run) {
                prop_assert_eq!(taken.len(), places);
                prop_assert!(taken.iter().all(|other| share(other.project) <= share(waiting.project) + 1));
                prop_assert!(taken.iter().all(|other| other.project != waiting.project || other.priority >= waiting.priority));
            }
        }
    }
}
