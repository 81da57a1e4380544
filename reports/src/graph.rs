//! Draws a dependence graph and its matches as SVG. Data flows down, and parts that share nothing lie side by side.

use maud::{Markup, html};

use crate::rewrites::Rewrite;

/// Of a character, a line of text and the space round things, in pixels.
const CHARACTER: f64 = 7.3;
const LINE: f64 = 16.0;
const GAP: f64 = 24.0;
const BOX_HEIGHT: f64 = 3.0 * LINE + 8.0;
const ROW: f64 = BOX_HEIGHT + 1.5 * GAP;
/// Parts go on to a new shelf beyond this width.
const SHELF_WIDTH: f64 = 1400.0;

const STYLE: &str = "\
text { font: 12px monospace; fill: #1a1a1a }
.node text { text-anchor: middle }
.node rect { fill: #f2f2f2; stroke: #777 }
.node .operation { font-weight: bold }
.matched rect { fill: #ffe9c7; stroke: #b35900; stroke-width: 2 }
.node .numbers { fill: #8a4500 }
.edge { fill: none; stroke: #777; marker-end: url(#arrow) }
.edge.matched { stroke: #b35900; stroke-width: 2 }";

/// It comes after the nodes that it reads.
pub struct Node {
    pub operation: String,
    pub caption: String,
    pub reads: Vec<usize>,
    /// Counted from 1.
    pub matches: Vec<usize>,
}

/// The middle of a box's top side.
#[derive(Clone, Copy, Default)]
struct Anchor {
    x: f64,
    y: f64,
}

pub fn svg(title: &str, nodes: &[Node], matches: &[Rewrite]) -> String {
    let anchors = layout(nodes);
    let entry = |(found, number): (&Rewrite, usize)| {
        format!("#{number} {}, {}: {}", found.rule, found.place(), found.change())
    };
    let legend: Vec<String> =
        [title.to_owned()].into_iter().chain(matches.iter().zip(1..).map(entry)).collect();
    let top = anchors.iter().map(|anchor| anchor.y + ROW).fold(GAP, f64::max);
    let rights = nodes.iter().zip(&anchors).map(|(node, anchor)| anchor.x + node.width() / 2.0);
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
            @for (node, &to) in nodes.iter().zip(&anchors) {
                @for &read in &node.reads {
                    (edge(anchors[read], to, nodes[read].matches.iter().any(|number| node.matches.contains(number))))
                }
            }
            @for (node, &anchor) in nodes.iter().zip(&anchors) { (node.draw(anchor)) }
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

    fn draw(&self, Anchor { x, y }: Anchor) -> Markup {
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

fn edge(from: Anchor, to: Anchor, is_matched: bool) -> Markup {
    let (start, middle) = (from.y + BOX_HEIGHT, (from.y + BOX_HEIGHT + to.y) / 2.0);
    let path = format!("M{} {start} C{} {middle} {} {middle} {} {}", from.x, from.x, to.x, to.x, to.y);
    html! { path.edge.matched[is_matched] d=(path) {} }
}

fn text_width(line: &str) -> f64 {
    CHARACTER * line.chars().count() as f64
}

fn layout(nodes: &[Node]) -> Vec<Anchor> {
    let mut anchors = vec![Anchor::default(); nodes.len()];
    let (mut corner, mut shelf_end) = (Anchor { x: GAP, y: GAP }, GAP);
    for part in parts(nodes) {
        let size = lay_out_part(nodes, &part, &mut anchors);
        if corner.x > GAP && corner.x + size.x > SHELF_WIDTH {
            corner = Anchor { x: GAP, y: shelf_end };
        }
        for node in part {
            anchors[node] = Anchor { x: anchors[node].x + corner.x, y: anchors[node].y + corner.y };
        }
        shelf_end = shelf_end.max(corner.y + size.y);
        corner.x += size.x + GAP;
    }
    anchors
}

/// The connected parts, in the order of their first nodes.
fn parts(nodes: &[Node]) -> Vec<Vec<usize>> {
    let mut labels: Vec<usize> = (0..nodes.len()).collect();
    for (number, node) in nodes.iter().enumerate() {
        let joined: Vec<usize> = node.reads.iter().chain([&number]).map(|&other| labels[other]).collect();
        let least = joined.iter().copied().fold(number, usize::min);
        labels[..=number].iter_mut().filter(|label| joined.contains(label)).for_each(|label| *label = least);
    }
    let mut parts = vec![Vec::new(); nodes.len()];
    labels.into_iter().enumerate().for_each(|(node, label)| parts[label].push(node));
    parts.retain(|part| !part.is_empty());
    parts
}

/// Each node goes a row below all that it reads, and as near under them as the others of its row allow.
/// It gives the far corner.
fn lay_out_part(nodes: &[Node], part: &[usize], anchors: &mut [Anchor]) -> Anchor {
    for &node in part {
        anchors[node].y = nodes[node].reads.iter().map(|&read| anchors[read].y + ROW).fold(0.0, f64::max);
    }
    let mut order = part.to_vec();
    order.sort_by(|&a, &b| anchors[a].y.total_cmp(&anchors[b].y));
    let rows: Vec<Vec<usize>> =
        order.chunk_by(|&a, &b| anchors[a].y == anchors[b].y).map(<[usize]>::to_vec).collect();
    let mut width = 0.0;
    for row in &rows {
        let under = |&node: &usize| {
            let reads = &nodes[node].reads;
            (
                (reads.iter().map(|&read| anchors[read].x).sum::<f64>() / reads.len().max(1) as f64).round(),
                node,
            )
        };
        let mut wishes: Vec<(f64, usize)> = row.iter().map(under).collect();
        wishes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut free = 0.0;
        for (wish, node) in wishes {
            let half = nodes[node].width() / 2.0;
            anchors[node].x = wish.max(free + half);
            free = anchors[node].x + half + GAP;
        }
        width = f64::max(width, free);
    }
    Anchor { x: width, y: ROW * rows.len() as f64 }
}
