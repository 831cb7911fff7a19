//! Cycles among tasks that wait for each other.

use std::collections::{HashMap, VecDeque, hash_map::Entry};

use super::TaskId;

/// The shortest cycle that a new edge from `task` to `depends_on` would close, from `task` back to itself.
/// Each of `edges` is a task and one that it waits for.
pub(crate) fn cycle(edges: &[(TaskId, TaskId)], task: TaskId, depends_on: TaskId) -> Option<Vec<TaskId>> {
    let mut waits_for: HashMap<_, Vec<_>> = HashMap::new();
    edges.iter().for_each(|(from, to)| waits_for.entry(*from).or_default().push(*to));
    let mut reached_from = HashMap::from([(depends_on, None)]);
    let mut frontier = VecDeque::from([depends_on]);
    while let Some(here) = frontier.pop_front() {
        if here == task {
            let mut path: Vec<_> =
                std::iter::successors(Some(task), |step| reached_from[step]).chain([task]).collect();
            path.reverse();
            return Some(path);
        }
        for next in waits_for.get(&here).into_iter().flatten() {
            if let Entry::Vacant(unseen) = reached_from.entry(*next) {
                unseen.insert(Some(here));
                frontier.push_back(*next);
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
    use uuid::Uuid;

    use super::*;

    /// Peels off the tasks that wait for nothing, until none is left or none can go.
    fn is_acyclic(mut edges: Vec<(TaskId, TaskId)>) -> bool {
        loop {
            let waiting: Vec<_> = edges.iter().map(|(from, _)| *from).collect();
            edges.retain(|(_, to)| waiting.contains(to));
            if edges.len() == waiting.len() {
                return edges.is_empty();
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_edge_is_refused_exactly_when_it_closes_a_cycle_and_the_cycle_shown_is_real(wished in vec((0..9u128, 0..9u128), 0..40)) {
            let mut edges = Vec::new();
            for (from, to) in wished {
                let edge = (TaskId(Uuid::from_u128(from)), TaskId(Uuid::from_u128(to)));
                let with_it = [&edges[..], &[edge]].concat();
                let found = cycle(&edges, edge.0, edge.1);
                prop_assert_eq!(found.is_none(), is_acyclic(with_it.clone()));
                match found {
                    None => edges = with_it,
                    Some(path) => {
                        prop_assert_eq!((path[0], path[1], path[path.len() - 1]), (edge.0, edge.1, edge.0));
                        prop_assert!(path.windows(2).all(|pair| with_it.contains(&(pair[0], pair[1]))));
                    }
                }
            }
        }
    }
}
