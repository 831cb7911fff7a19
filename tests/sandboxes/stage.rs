//! A scene whose agent works in Docker.

use std::{fs, ops::Deref};

use crate::{
    faults::scene::Scene,
    support::{docker::*, *},
};

/// Its hosts are `a` and `b`. It removes their containers when dropped.
pub struct Stage(pub Scene);

impl Stage {
    /// None on a machine without Docker. `more` continues the agent's table.
    pub async fn scripted(answers: Vec<Answer>, more: &str) -> Option<Self> {
        let image = stand_in("debian")?;
        let settings = format!("sandbox.kind = 'docker'\nsandbox.image = '{image}'\n{more}");
        Some(Self(Scene::scripted(answers).await.agent(&settings)))
    }

    /// The states of a host's containers. A daemon's own trial at its start is left out.
    pub fn containers(&self, host: &str) -> Vec<String> {
        let listed = containers_of(&self.id_of(host).unwrap(), r#"{{.Label "longhaul.owner"}} {{.State}}"#);
        let ours = listed.iter().filter(|line| !line.starts_with("00000000-"));
        ours.map(|line| line.split_once(' ').unwrap().1.to_owned()).collect()
    }

    pub async fn has_containers(&self, host: &str, states: &[&str]) {
        until(&format!("the containers are {states:?}"), async || {
            (self.containers(host) == states).then_some(())
        })
        .await;
    }

    pub async fn has_no_container_at_all(&self, host: &str) {
        let id = self.id_of(host).unwrap();
        until("no container is left", async || containers_of(&id, "{{.ID}}").is_empty().then_some(())).await;
    }

    pub fn remove_containers(&self, host: &str) {
        self.id_of(host).inspect(|id| remove_containers_of(id));
    }

    fn id_of(&self, host: &str) -> Option<String> {
        Some(fs::read_to_string(self.world.path(host).join("host/id")).ok()?.trim().to_owned())
    }
}

impl Deref for Stage {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if self.world.path("a/host/docker").exists() || self.world.path("b/host/docker").exists() {
            self.remove_containers("a");
            self.remove_containers("b");
        }
    }
}
