//! The routes of stored skills.

use serde_json::json;

use super::{
    Client, Result,
    lookup::{LIMIT, digits, only},
};
use crate::domain::{NewSkill, Page, Skill, SkillDetails, SkillId, SkillQuery};

impl Client {
    pub(crate) async fn skills(&self, query: &SkillQuery) -> Result<Page<Skill>> {
        self.get("/v1/skills", query).await
    }

    pub(crate) async fn find_skill(&self, prefix: &str) -> Result<SkillId> {
        let query = SkillQuery { prefix: digits("skill", prefix)?, limit: LIMIT, ..Default::default() };
        Ok(only("skill", prefix, self.skills(&query).await?.items, |skill| skill.id.to_string())?.id)
    }

    pub(crate) async fn skill(&self, id: SkillId) -> Result<SkillDetails> {
        self.get(&format!("/v1/skills/{id}"), &()).await
    }

    pub(crate) async fn add_skill(&self, new: &NewSkill) -> Result<SkillDetails> {
        self.post("/v1/skills", new).await
    }

    pub(crate) async fn promote_skill(&self, id: SkillId) -> Result<SkillDetails> {
        self.post(&format!("/v1/skills/{id}/promote"), &json!({})).await
    }

    pub(crate) async fn retire_skill(&self, id: SkillId) -> Result<SkillDetails> {
        self.post(&format!("/v1/skills/{id}/retire"), &json!({})).await
    }
}
