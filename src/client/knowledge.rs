//! The routes of facts, decisions and evidence.

use reqwest::Method;

use super::{
    Client, Result,
    lookup::{LIMIT, digits, only},
};
use crate::domain::{
    Decision, DecisionId, DecisionQuery, EvidenceDetails, EvidenceId, EvidenceQuery, Fact, FactId, FactQuery,
    Invalidation, NewFact, Page, Ruling, Testimony,
};

impl Client {
    pub(crate) async fn facts(&self, query: &FactQuery) -> Result<Page<Fact>> {
        self.get("/v1/facts", query).await
    }

    pub(crate) async fn find_fact(&self, prefix: &str) -> Result<Fact> {
        let query = FactQuery { prefix: digits("fact", prefix)?, limit: LIMIT, ..Default::default() };
        only("fact", prefix, self.facts(&query).await?.items, |fact| fact.id.to_string())
    }

    pub(crate) async fn record_fact(&self, new: &NewFact) -> Result<Fact> {
        self.post("/v1/facts", new).await
    }

    pub(crate) async fn invalidate_fact(&self, id: FactId, reason: String) -> Result<Fact> {
        self.post(&format!("/v1/facts/{id}/invalidate"), &Invalidation { reason }).await
    }

    pub(crate) async fn decisions(&self, query: &DecisionQuery) -> Result<Page<Decision>> {
        self.get("/v1/decisions", query).await
    }

    pub(crate) async fn find_decision(&self, prefix: &str) -> Result<Decision> {
        let query = DecisionQuery { prefix: digits("decision", prefix)?, limit: LIMIT, ..Default::default() };
        only("decision", prefix, self.decisions(&query).await?.items, |decision| decision.id.to_string())
    }

    pub(crate) async fn judge_decision(
        &self,
        id: DecisionId,
        is_accepted: bool,
        ruling: &Ruling,
    ) -> Result<Decision> {
        self.post(&format!("/v1/decisions/{id}/{}", if is_accepted { "accept" } else { "reject" }), ruling)
            .await
    }

    pub(crate) async fn evidence(&self, query: &EvidenceQuery) -> Result<Page<EvidenceDetails>> {
        self.get("/v1/evidence", query).await
    }

    pub(crate) async fn find_evidence(&self, prefix: &str) -> Result<EvidenceDetails> {
        const NOUN: &str = "piece of evidence";
        let query = EvidenceQuery { prefix: digits(NOUN, prefix)?, limit: LIMIT, ..Default::default() };
        only(NOUN, prefix, self.evidence(&query).await?.items, |found| found.evidence.id.to_string())
    }

    pub(crate) async fn record_evidence(&self, new: &Testimony) -> Result<EvidenceDetails> {
        self.post("/v1/evidence", new).await
    }

    pub(crate) async fn evidence_content(&self, id: EvidenceId) -> Result<Vec<u8>> {
        self.fetch(Method::GET, &format!("/v1/evidence/{id}/content"), |request| request).await
    }

    pub(crate) async fn attachment(&self, id: EvidenceId, number: i32) -> Result<Vec<u8>> {
        self.fetch(Method::GET, &format!("/v1/evidence/{id}/attachments/{number}"), |request| request).await
    }
}
