//! The workers, the queue and the spend.

use std::collections::BTreeMap;

use askama::Template;
use axum::{Router, routing::get};
use chrono::{Days, NaiveDate, Utc};
use serde::Deserialize;

use super::{
    Console,
    fault::Result,
    page::{Html, Section, Watch},
    text::{Figure, Moment, Named},
    visit::{Query, Visit},
};
use crate::{
    domain::{TaskStatus, dollars},
    ledger::{DailySpend, QueueSummary, WorkerState},
};

const DAYS: u64 = 14;
/// The models after these share the last colour.
const COLOURS: usize = 5;

pub(super) fn routes() -> Router<Console> {
    Router::new().route("/overview", get(overview))
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Unit {
    Usd,
    Tokens,
}

impl Unit {
    fn of(self, spend: &DailySpend) -> f64 {
        if self == Self::Usd { dollars(spend.nano_usd) } else { spend.tokens.real() }
    }

    fn show(self, amount: f64) -> String {
        if self == Self::Usd { amount.usd() } else { amount.compact() }
    }
}

#[derive(Default)]
struct Model {
    name: String,
    colour: usize,
    amount: f64,
    shown: String,
    width: String,
    steps: i64,
    is_unpriced: bool,
}

struct Block {
    colour: usize,
    y: String,
    height: String,
    title: String,
}

struct Day {
    date: NaiveDate,
    total: String,
    blocks: Vec<Block>,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    inbox: i64,
    queue: QueueSummary,
    counts: Vec<(TaskStatus, i64)>,
    workers: Option<Vec<WorkerState>>,
    is_usd: bool,
    days: Vec<Day>,
    /// From the top down.
    axis: [String; 3],
    models: Vec<Model>,
    today: String,
    total: String,
}

fn by_model(spend: &[DailySpend], unit: Unit) -> Vec<Model> {
    let mut models = BTreeMap::<&str, Model>::new();
    for spent in spend {
        let model = models.entry(&spent.model).or_default();
        model.amount += unit.of(spent);
        model.steps += spent.steps;
        model.is_unpriced |= spent.is_unpriced;
    }
    let mut models: Vec<_> = models.into_iter().collect();
    models.sort_by(|(_, one), (_, other)| other.amount.total_cmp(&one.amount));
    let most = models.first().map_or(0.0, |(_, model)| model.amount);
    let placed = models.into_iter().enumerate().map(|(rank, (name, model))| Model {
        name: name.to_owned(),
        colour: rank.min(COLOURS),
        shown: unit.show(model.amount),
        width: model.amount.share_of(most),
        ..model
    });
    placed.collect()
}

/// A round number that is at least `most`.
fn axis_top(most: f64) -> f64 {
    let magnitude = 10_f64.powf(most.log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0, 10.0]
        .into_iter()
        .map(|factor| factor * magnitude)
        .find(|top| *top >= most)
        .unwrap_or(most)
}

#[derive(Deserialize)]
struct Choice {
    by: Option<Unit>,
}

async fn overview(visit: Visit, Query(Choice { by }): Query<Choice>) -> Result {
    let Visit { ledger, actor, .. } = &visit;
    let today = Utc::now().date_naive();
    let dates: Vec<_> = (0..DAYS).rev().map(|back| today - Days::new(back)).collect();
    let spend = ledger.spend_since(actor, dates[0]).await?;
    let has_no_prices = !spend.is_empty() && spend.iter().all(|spent| spent.nano_usd == 0);
    let unit = by.unwrap_or(if has_no_prices { Unit::Tokens } else { Unit::Usd });
    let models = by_model(&spend, unit);
    let total_on = |date: NaiveDate| {
        spend.iter().filter(|spent| spent.day == date).fold(0.0, |sum, spent| sum + unit.of(spent))
    };
    let top = axis_top(dates.iter().map(|date| total_on(*date)).fold(0.0, f64::max));
    let day = |&date: &NaiveDate| {
        let mut below = 0.0;
        let blocks = models.iter().filter_map(|model| {
            let amount =
                unit.of(spend.iter().find(|spent| spent.day == date && spent.model == model.name)?);
            below += amount;
            let title = format!("{}: {}", model.name, unit.show(amount));
            Some(Block {
                colour: model.colour,
                y: (top - below).share_of(top),
                height: amount.share_of(top),
                title,
            })
        });
        Day { date, total: unit.show(total_on(date)), blocks: blocks.collect() }
    };
    let days = dates.iter().map(day).collect();
    let body = Html::of(&Overview {
        inbox: ledger.attention(actor).await?.inbox,
        queue: ledger.queue_summary(actor).await?,
        counts: ledger.count_tasks(actor, None).await?,
        workers: ledger.worker_states(actor).await?,
        is_usd: unit == Unit::Usd,
        days,
        axis: [top, top / 2.0, 0.0].map(|amount| unit.show(amount)),
        today: unit.show(total_on(today)),
        total: unit.show(models.iter().fold(0.0, |sum, model| sum + model.amount)),
        models,
    });
    visit.page(Section::Overview, "Overview", Watch::Everything, body).await
}
