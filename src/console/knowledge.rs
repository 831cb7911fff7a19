//! Facts, decisions, evidence and skills.

use askama::Template;
use axum::{Router, http::header, response::IntoResponse, routing::get};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;

use super::{
    Console,
    fault::Result,
    needs::{Card, Subject},
    page::{Html, link},
    text::{Moment, Named, Written},
    visit::{Path, Visit},
};
use crate::domain::{
    Actor, Decision, DecisionQuery, DecisionStatus, EvidenceDetails, EvidenceId, EvidenceQuery, Fact,
    FactQuery, FactStatus, Power, SkillDetails, Task,
};

const PAGE: Option<u16> = Some(25);

pub(super) fn routes() -> Router<Console> {
    Router::new().route("/evidence/{id}", get(content)).route("/evidence/{id}/{number}", get(attachment))
}

async fn content(visit: Visit, Path(id): Path<EvidenceId>) -> Result {
    let content = visit.ledger.evidence_content(&visit.actor, id).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], content).into_response())
}

async fn attachment(visit: Visit, Path((id, number)): Path<(EvidenceId, i32)>) -> Result {
    let file = visit.ledger.attachment(&visit.actor, id, number).await?;
    let saved = format!("attachment; filename*=UTF-8''{}", utf8_percent_encode(&file.name, NON_ALPHANUMERIC));
    Ok(([(header::CONTENT_DISPOSITION, saved)], file.content).into_response())
}

#[derive(Template)]
#[template(path = "decision.html")]
struct DecisionForm<'a> {
    decision: &'a Decision,
    may_judge: bool,
}

pub(super) fn decision_card(decision: &Decision, actor: &Actor) -> Card {
    let href = match decision.task_id {
        Some(task) => format!("/tasks/{task}/knowledge"),
        None => format!("/executions/{}", decision.execution_id),
    };
    let may_judge = actor.may(Power::Judge) && decision.status == DecisionStatus::Proposed;
    Card {
        id: decision.id.to_string(),
        kind: "decision",
        label: "Decision",
        since: decision.created_at,
        subject: Some(Subject { title: decision.title.clone(), href, project: decision.project.clone() }),
        body: Html::of(&DecisionForm { decision, may_judge }),
    }
}

#[derive(Template)]
#[template(path = "skill.html")]
struct SkillForm<'a> {
    details: &'a SkillDetails,
    may_judge: bool,
}

pub(super) fn skill_card(details: &SkillDetails, actor: &Actor) -> Card {
    let skill = &details.skill;
    let href = skill
        .execution_id
        .map_or(format!("#card-{}", skill.id), |execution| format!("/executions/{execution}"));
    Card {
        id: skill.id.to_string(),
        kind: "plan",
        label: "Skill",
        since: skill.created_at,
        subject: Some(Subject { title: skill.name.clone(), href, project: skill.project.clone() }),
        body: Html::of(&SkillForm { details, may_judge: actor.may(Power::Judge) }),
    }
}

/// Where each of the three lists begins.
#[derive(Deserialize)]
pub(super) struct Cursors {
    decisions: Option<String>,
    facts: Option<String>,
    evidence: Option<String>,
}

#[derive(Template)]
#[template(path = "knowledge.html")]
struct Knowledge {
    decisions: Vec<Html>,
    facts: Vec<Fact>,
    evidence: Vec<EvidenceDetails>,
    older_decisions: Option<String>,
    older_facts: Option<String>,
    older_evidence: Option<String>,
    may_steer: bool,
}

pub(super) async fn of_task(Visit { ledger, actor, .. }: &Visit, task: &Task, at: Cursors) -> Result<Html> {
    let (path, task) = (format!("/tasks/{}/knowledge", task.id), Some(task.id));
    let decisions = ledger
        .decisions(
            actor,
            &DecisionQuery { task, limit: PAGE, cursor: at.decisions, ..DecisionQuery::default() },
        )
        .await?;
    let facts = ledger
        .facts(actor, &FactQuery { task, limit: PAGE, cursor: at.facts, ..FactQuery::default() })
        .await?;
    let evidence = ledger
        .list_evidence(
            actor,
            &EvidenceQuery { task, limit: PAGE, cursor: at.evidence, ..EvidenceQuery::default() },
        )
        .await?;
    let older = |list, cursor: Option<String>| {
        cursor.map(|cursor| format!("{}#{list}", link(&path, [(list, Some(&*cursor))])))
    };
    Ok(Html::of(&Knowledge {
        decisions: decisions.items.iter().map(|decision| Html::of(&decision_card(decision, actor))).collect(),
        facts: facts.items,
        evidence: evidence.items,
        older_decisions: older("decisions", decisions.next_cursor),
        older_facts: older("facts", facts.next_cursor),
        older_evidence: older("evidence", evidence.next_cursor),
        may_steer: actor.may(Power::Steer),
    }))
}
