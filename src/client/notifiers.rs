//! The routes of notifiers.

use reqwest::Method;

use super::{Client, Result, lookup::among};
use crate::domain::{AddedNotifier, NewNotifier, Notifier, NotifierId};

impl Client {
    pub(crate) async fn add_notifier(&self, new: &NewNotifier) -> Result<AddedNotifier> {
        self.post("/v1/notifiers", new).await
    }

    pub(crate) async fn notifiers(&self) -> Result<Vec<Notifier>> {
        self.every("/v1/notifiers", None).await
    }

    pub(crate) async fn find_notifier(&self, prefix: &str) -> Result<NotifierId> {
        Ok(among("notifier", prefix, self.notifiers().await?, |notifier| notifier.id.0)?.id)
    }

    pub(crate) async fn remove_notifier(&self, id: NotifierId) -> Result<()> {
        self.fetch(Method::DELETE, &format!("/v1/notifiers/{id}"), |request| request).await.map(drop)
    }
}
