//! The home page: all that needs a person, and beside it what agents have proposed.

use askama::Template;
use axum::{Router, routing::get};
use serde::Deserialize;

use super::{
    Console,
    fault::Result,
    knowledge,
    needs::{Card, Subject},
    page::{Html, Section, Tab, Tabs, Watch, link},
    visit::{Query, Visit},
};
use crate::domain::{DecisionQuery, DecisionStatus, InboxItem, Need, SkillQuery, SkillStatus, Window};

const PAGE: Option<u16> = Some(20);

pub(super) fn routes() -> Router<Console> {
    Router::new().route("/", get(needs)).route("/decisions", get(decisions)).route("/skills", get(skills))
}

#[derive(Deserialize)]
struct Place {
    cursor: Option<String>,
}

#[derive(Template)]
#[template(path = "inbox.html")]
struct Inbox {
    tabs: Html,
    cards: Vec<Html>,
    path: &'static str,
    is_first: bool,
    next: Option<String>,
    /// A heading and a sentence.
    when_empty: (&'static str, &'static str),
}

async fn needs(visit: Visit, Query(place): Query<Place>) -> Result {
    let page = visit.ledger.inbox(&visit.actor, Window::new(PAGE, place.cursor.as_deref())?).await?;
    let mut cards = Vec::new();
    for item in page.items {
        cards.extend(card(&visit, item).await?);
    }
    let when_empty =
        ("Nothing needs you", "Approvals, questions, reviews and blocked tasks appear here as they come.");
    show(visit, "/", cards, place, page.next_cursor, when_empty).await
}

async fn card(Visit { ledger, actor, .. }: &Visit, item: InboxItem) -> Result<Option<Card>> {
    let mut href = item.task_id.map(|task| format!("/tasks/{task}"));
    let card = match item.need {
        Need::Wait { wait_id, .. } => {
            let wait = ledger.wait(actor, wait_id).await?;
            href.get_or_insert(format!("/executions/{}", wait.execution_id));
            Card::of_wait(&wait, actor)
        }
        Need::Review { submission_id: id } | Need::Completion { submission_id: id } => {
            href = Some(format!("/reviews/{id}"));
            let drafts = ledger.draft_comments(actor, id).await?.len();
            Some(Card::of_submission(&ledger.submission(actor, id).await?, drafts, actor))
        }
        Need::Blocked => item.task_id.map(|task| Card::of_blocked(task, &item.message, item.since, actor)),
    };
    let title = item.title.unwrap_or("A session without a task".to_owned());
    let subject = href.map(|href| Subject { title, href, project: item.project });
    Ok(card.map(|card| Card { subject, since: item.since, ..card }))
}

async fn decisions(visit: Visit, Query(place): Query<Place>) -> Result {
    let query = DecisionQuery {
        status: Some(DecisionStatus::Proposed),
        limit: PAGE,
        cursor: place.cursor.clone(),
        ..DecisionQuery::default()
    };
    let page = visit.ledger.decisions(&visit.actor, &query).await?;
    let cards = page.items.iter().map(|decision| knowledge::decision_card(decision, &visit.actor)).collect();
    let when_empty = (
        "No decision is open",
        "Agents record the choices that they make, and go on. You can accept or overturn them here.",
    );
    show(visit, "/decisions", cards, place, page.next_cursor, when_empty).await
}

async fn skills(visit: Visit, Query(place): Query<Place>) -> Result {
    let query = SkillQuery {
        status: Some(SkillStatus::Draft),
        limit: PAGE,
        cursor: place.cursor.clone(),
        ..SkillQuery::default()
    };
    let page = visit.ledger.skills(&visit.actor, &query).await?;
    let mut cards = Vec::new();
    for skill in page.items {
        cards.push(knowledge::skill_card(&visit.ledger.skill(&visit.actor, skill.id).await?, &visit.actor));
    }
    let when_empty =
        ("No skill is proposed", "A skill that an agent writes stays a draft until it is promoted here.");
    show(visit, "/skills", cards, place, page.next_cursor, when_empty).await
}

async fn show(
    visit: Visit,
    path: &'static str,
    cards: Vec<Card>,
    place: Place,
    next: Option<String>,
    when_empty: (&'static str, &'static str),
) -> Result {
    let counts = visit.ledger.attention(&visit.actor).await?;
    let tabs = [
        ("Needs you", "/", counts.inbox),
        ("Decisions", "/decisions", counts.decisions),
        ("Skills", "/skills", counts.skills),
    ];
    let tabs = tabs.map(|(name, href, count)| Tab {
        name: name.to_owned(),
        href: href.to_owned(),
        count,
        is_current: href == path,
    });
    let body = Html::of(&Inbox {
        tabs: Html::of(&Tabs { label: "Inbox", tabs: tabs.into() }),
        cards: cards.iter().map(Html::of).collect(),
        path,
        is_first: place.cursor.is_none(),
        next: next.map(|cursor| link(path, [("cursor", Some(&*cursor))])),
        when_empty,
    });
    visit.page(Section::Inbox, "Inbox", Watch::Everything, body).await
}
