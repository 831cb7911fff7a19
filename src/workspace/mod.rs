//! Clones, snapshots, diffs and delivery, on the `git` program.
