//! Draws a dependence graph and its matches as SVG. Data flows down, and parts that share nothing lie side by side.

mod layout;

use maud::{Markup, html};

use crate::rewrites::Rewrite;
use layout::{Place, layout};

/// Of a character, a line of text and the space round things, in pixels.
const CHARACTER: f64 = 7.3;
const LINE: f64 = 16.0;
const GAP: f64 = 24.0;
const BOX_HEIGHT: f64 = 3.0 * LINE + 8.0;
const ROW: f64 = BOX_HEIGHT + 1.5 * GAP;

const STYLE: &str = "\
text { font: 12px monospace; fill: #1a1a1a }
.node text { text-anchor: middle }
.node rect { fill: #f2f2f2; stroke: #777 }
.node .operation { font-weight: bold }
.matched rect { fill: #ffe9c7; stroke: #b35900; stroke-width: 2 }
.node .numbers { fill: #8a4500 }
.edge { fill: none; stroke: #777 }
.edge.matched { stroke: #b35900; stroke-width: 2 }";

/// It comes after the nodes that it reads.
pub struct Node {
    pub operation: String,
    pub caption: String,
    pub reads: Vec<usize>,
    /// Counted from 1.
    pub matches: Vec<usize>,
}

pub fn svg(title: &str, nodes: &[Node], matches: &[Rewrite]) -> String {
    let places = layout(nodes);
    let entry = |(found, number): (&Rewrite, usize)| {
        format!("#{number} {}, {}: {}", found.rule, found.place(), found.change())
    };
    let legend: Vec<String> =
        [title.to_owned()].into_iter().chain(matches.iter().zip(1..).map(entry)).collect();
    let top = places.iter().map(|place| place.y + ROW).fold(GAP, f64::max);
    let rights = places.iter().map(|place| place.x + nodes[place.node].width() / 2.0);
    let width =
        (rights.chain(legend.iter().map(|line| GAP + text_width(line))).fold(0.0, f64::max) + GAP).ceil();
    let height = top + LINE * legend.len() as f64 + GAP;
    let picture = html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height) viewBox={ "0 0 " (width) " " (height) } {
            title { (title) }
            style { (STYLE) }
            marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8"
                markerUnits="userSpaceOnUse" orient="auto" {
                path d="M0 0 L8 4 L0 8 z" fill="#777" {}
            }
            rect width="100%" height="100%" fill="white" {}
            @for (number, to) in places.iter().enumerate() {
                @for from in to.reads.iter().map(|&read| &places[read]) {
                    (edge(from, to, nodes.get(number).map(|reader| reader.shares_match(&nodes[from.node]))))
                }
            }
            @for (node, place) in nodes.iter().zip(&places) { (node.draw(place)) }
            @for (line, row) in legend.iter().zip(0..) {
                text x=(GAP) y=(top + LINE * f64::from(row)) { (line) }
            }
        }
    };
    picture.into_string() + "\n"
}

impl Node {
    fn numbers(&self) -> String {
        self.matches.iter().map(|number| format!("#{number}")).collect::<Vec<_>>().join(" ")
    }

    fn width(&self) -> f64 {
        2.0 * ([&self.operation, &self.caption, &self.numbers()]
            .map(|line| text_width(line))
            .into_iter()
            .fold(0.0, f64::max)
            / 2.0
            + 8.0)
            .ceil()
    }

    fn shares_match(&self, other: &Node) -> bool {
        self.matches.iter().any(|number| other.matches.contains(number))
    }

    fn draw(&self, &Place { x, y, .. }: &Place) -> Markup {
        html! {
            g.node.matched[!self.matches.is_empty()] {
                rect x=(x - self.width() / 2.0) y=(y) width=(self.width()) height=(BOX_HEIGHT) rx="6" {}
                text.operation x=(x) y=(y + LINE) { (self.operation) }
                text x=(x) y=(y + 2.0 * LINE) { (self.caption) }
                text.numbers x=(x) y=(y + 3.0 * LINE) { (self.numbers()) }
            }
        }
    }
}

/// `is_matched` is `None` where the edge goes on through the row of `to`.
fn edge(from: &Place, to: &Place, is_matched: Option<bool>) -> Markup {
    let (start, middle) = (from.y + BOX_HEIGHT, (from.y + BOX_HEIGHT + to.y) / 2.0);
    let path = format!("M{} {start} C{} {middle} {} {middle} {} {}", from.x, from.x, to.x, to.x, to.y);
    match is_matched {
        Some(is_matched) => html! { path.edge.matched[is_matched] d=(path) marker-end="url(#arrow)" {} },
        None => html! { path.edge d={ (path) " v" (BOX_HEIGHT) } {} },
    }
}

fn text_width(line: &str) -> f64 {
    CHARACTER * line.chars().count() as f64
}
