//! Gives each node a row below all that it reads, and a place as near under those as its neighbours allow. An edge
//! that crosses a row gets a place there too, so it runs behind no box.

use std::collections::BTreeMap;

use super::{GAP, Node, ROW};

/// Parts go on to a new shelf beyond this width.
const SHELF_WIDTH: f64 = 1400.0;

/// Of a node or, after all nodes, of a node's value on its way down.
pub struct Place {
    pub node: usize,
    /// Places in the row above.
    pub reads: Vec<usize>,
    /// The middle of its top side.
    pub x: f64,
    pub y: f64,
    row: usize,
    width: f64,
}

pub fn layout(nodes: &[Node]) -> Vec<Place> {
    let (mut places, parts) = (in_rows(nodes), parts(nodes));
    let mut members: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    places
        .iter()
        .enumerate()
        .for_each(|(number, place)| members.entry(parts[place.node]).or_default().push(number));
    let (mut left, mut top, mut shelf_end) = (GAP, GAP, GAP);
    for mut part in members.into_values() {
        part.sort_by_key(|&place| places[place].row);
        let rows: Vec<&[usize]> = part.chunk_by(|&a, &b| places[a].row == places[b].row).collect();
        let width = rows.iter().map(|row| spread(&mut places, row)).fold(0.0, f64::max);
        if left > GAP && left + width > SHELF_WIDTH {
            (left, top) = (GAP, shelf_end);
        }
        for &number in &part {
            let place = &mut places[number];
            (place.x, place.y) = (left + place.x, top + ROW * place.row as f64);
        }
        shelf_end = shelf_end.max(top + ROW * rows.len() as f64);
        left += width + GAP;
    }
    places
}

fn in_rows(nodes: &[Node]) -> Vec<Place> {
    let place = |node, row, width, reads| Place { node, reads, x: 0.0, y: 0.0, row, width };
    let mut places: Vec<Place> = Vec::new();
    for (number, node) in nodes.iter().enumerate() {
        let row = node.reads.iter().map(|&read| places[read].row + 1).max().unwrap_or(0);
        places.push(place(number, row, node.width(), Vec::new()));
    }
    // The places of each node's value, from its own row down.
    let mut trails: Vec<Vec<usize>> = (0..nodes.len()).map(|node| vec![node]).collect();
    for (number, node) in nodes.iter().enumerate() {
        for &read in &node.reads {
            let (trail, rows) = (&mut trails[read], places[number].row - places[read].row);
            while trail.len() < rows {
                places.push(place(read, places[read].row + trail.len(), 0.0, vec![trail[trail.len() - 1]]));
                trail.push(places.len() - 1);
            }
            places[number].reads.push(trail[rows - 1]);
        }
    }
    places
}

/// For each node, the first one that it is connected with.
fn parts(nodes: &[Node]) -> Vec<usize> {
    let mut labels: Vec<usize> = (0..nodes.len()).collect();
    for (number, node) in nodes.iter().enumerate() {
        let joined: Vec<usize> = node.reads.iter().chain([&number]).map(|&other| labels[other]).collect();
        let least = joined.iter().copied().fold(number, usize::min);
        labels[..=number].iter_mut().filter(|label| joined.contains(label)).for_each(|label| *label = least);
    }
    labels
}

/// Sets the `x` of one row, and gives the row's width.
fn spread(places: &mut [Place], row: &[usize]) -> f64 {
    let wish = |&number: &usize| {
        let reads = &places[number].reads;
        ((reads.iter().map(|&read| places[read].x).sum::<f64>() / reads.len().max(1) as f64).round(), number)
    };
    let mut wishes: Vec<(f64, usize)> = row.iter().map(wish).collect();
    wishes.sort_by(|a, b| a.0.total_cmp(&b.0));
    wishes.into_iter().fold(0.0, |free, (wish, number)| {
        let place = &mut places[number];
        place.x = wish.max(free + place.width / 2.0);
        place.x + place.width / 2.0 + GAP
    })
}
