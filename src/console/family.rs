//! A task's parent, children, dependencies and dependants as a picture. Work flows from left to right.

use askama::Template;

use super::{page::Html, text::Named};
use crate::ledger::{Kinship, MOST_RELATIVES, Relative};

const NODE: (usize, usize) = (188, 52);
const GAP: (usize, usize) = (40, 12);

struct Node<'a> {
    relative: &'a Relative,
    x: usize,
    y: usize,
}

impl Node<'_> {
    fn role(&self) -> &'static str {
        match self.relative.kinship {
            Kinship::Itself => "this task",
            Kinship::Parent => "parent",
            Kinship::Child => "subtask",
            Kinship::Dependency => "dependency",
            Kinship::Dependant => "dependant",
        }
    }
}

#[derive(Clone, Copy)]
struct Edge {
    from: usize,
    to: usize,
    is_dependency: bool,
}

#[derive(Template)]
#[template(path = "family.html")]
struct Picture<'a> {
    nodes: Vec<Node<'a>>,
    edges: Vec<Edge>,
    size: (usize, usize),
    is_cut: bool,
}

impl Picture<'_> {
    fn curve(&self, edge: &Edge) -> String {
        let (from, to) = (&self.nodes[edge.from], &self.nodes[edge.to]);
        let (x1, y1, x2, y2) = (from.x + NODE.0, from.y + NODE.1 / 2, to.x, to.y + NODE.1 / 2);
        let middle = x1.midpoint(x2);
        format!("M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}")
    }
}

pub(super) fn is_tree(relatives: &[Relative]) -> bool {
    relatives.iter().any(|relative| matches!(relative.kinship, Kinship::Parent | Kinship::Child))
}

fn edges(relatives: &[Relative]) -> Vec<Edge> {
    let mut edges = Vec::new();
    for (to, later) in relatives.iter().enumerate() {
        for (from, earlier) in relatives.iter().enumerate() {
            let is_dependency = later.depends_on.contains(&earlier.id);
            let is_parent = matches!(
                (earlier.kinship, later.kinship),
                (Kinship::Parent, Kinship::Itself) | (Kinship::Itself, Kinship::Child)
            );
            // A child that follows a sibling is tied to its parent through that one.
            let follows_sibling = || {
                later.kinship == Kinship::Child
                    && relatives
                        .iter()
                        .any(|other| other.kinship == Kinship::Child && later.depends_on.contains(&other.id))
            };
            if is_dependency || is_parent && !earlier.depends_on.contains(&later.id) && !follows_sibling() {
                edges.push(Edge { from, to, is_dependency });
            }
        }
    }
    edges
}

/// None for a task that stands alone.
pub(super) fn picture(relatives: &[Relative]) -> Option<Html> {
    let edges = Some(edges(relatives)).filter(|edges| !edges.is_empty())?;
    let mut columns = vec![0; relatives.len()];
    for _ in relatives {
        for edge in &edges {
            columns[edge.to] = columns[edge.to].max(columns[edge.from] + 1).min(relatives.len());
        }
    }
    let count = |among: &[usize], column| among.iter().filter(|other| **other == column).count();
    let rows = columns.iter().map(|column| count(&columns, *column)).max()?;
    let (across, down) = (NODE.0 + GAP.0, NODE.1 + GAP.1);
    let nodes = relatives.iter().zip(&columns).enumerate().map(|(index, (relative, &column))| Node {
        relative,
        x: column * across,
        y: count(&columns[..index], column) * down + (rows - count(&columns, column)) * down / 2,
    });
    let of_kind = |kind| relatives.iter().filter(|relative| relative.kinship == kind).count() as i64;
    Some(Html::of(&Picture {
        nodes: nodes.collect(),
        edges,
        size: (columns.iter().max()? * across + NODE.0, rows * down - GAP.1),
        is_cut: relatives.iter().any(|relative| of_kind(relative.kinship) >= MOST_RELATIVES),
    }))
}
