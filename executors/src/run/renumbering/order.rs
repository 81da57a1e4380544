//! An order of the points of a mesh in which neighbours lie near each other.

use std::ops::Range;

/// The links of point `i` are `links[offsets[i]..offsets[i + 1]]`. Those that lead to no point are passed over.
pub struct Graph<'a> {
    pub offsets: &'a [i64],
    pub links: &'a [i64],
}

impl Graph<'_> {
    fn points(&self) -> usize {
        self.offsets.len() - 1
    }

    fn row(&self, point: usize) -> Range<usize> {
        self.offsets[point] as usize..self.offsets[point + 1] as usize
    }

    fn neighbours(&self, point: usize) -> impl Iterator<Item = usize> {
        self.links[self.row(point)].iter().map(|&link| link as usize).filter(|&link| link < self.points())
    }

    /// That of Cuthill and McKee, from a point with few links, which is likely to lie at the rim.
    pub fn breadth_first(&self) -> Vec<usize> {
        let (mut order, mut is_seen) = (Vec::with_capacity(self.points()), vec![false; self.points()]);
        let linked = (0..self.points()).filter(|&point| self.row(point).len() > 1);
        let mut next = 0;
        for root in linked.min_by_key(|&point| self.row(point).len()).into_iter().chain(0..self.points()) {
            let mut is_new = |point: &usize| !std::mem::replace(&mut is_seen[*point], true);
            order.extend(Some(root).filter(&mut is_new));
            while next < order.len() {
                order.extend(self.neighbours(order[next]).filter(&mut is_new));
                next += 1;
            }
        }
        order
    }

    /// `order` by equal parts with few links between them. The points that another part reads stand together. `None` if
    /// METIS cannot count so far.
    #[cfg(feature = "mpi")]
    pub fn partitioned(&self, order: &[usize], parts: usize) -> Option<Vec<usize>> {
        i32::try_from(2 * self.links.len() + self.points()).ok()?;
        // METIS wants each link both ways and once, and is faster on points that are in order already.
        let (places, mut pairs) = (inverse(order), Vec::new());
        for (own, &point) in order.iter().enumerate() {
            let others = self.neighbours(point).map(|other| places[other]).filter(|&other| other != own);
            pairs.extend(others.flat_map(|other| [[own as i32, other as i32], [other as i32, own as i32]]));
        }
        pairs.sort_unstable();
        pairs.dedup();
        let start = |point| pairs.partition_point(|pair| pair[0] < point) as i32;
        let starts: Vec<i32> = (0..=order.len() as i32).map(start).collect();
        let others: Vec<i32> = pairs.into_iter().map(|[_, other]| other).collect();
        let (graph, mut owners) =
            (metis::Graph::new(1, parts as i32, &starts, &others).ok()?, vec![0; order.len()]);
        crate::signals::keeping_signals(|| graph.part_recursive(&mut owners)).ok()?;

        let mut grouped = order.to_vec();
        grouped.sort_by_cached_key(|&point| {
            let (own, mut beside) =
                (owners[places[point]], self.neighbours(point).map(|other| owners[places[other]]));
            (own, beside.find(|&part| part != own).unwrap_or(own))
        });
        Some(grouped)
    }

    /// Only ranks have use for parts.
    #[cfg(not(feature = "mpi"))]
    pub fn partitioned(&self, _order: &[usize], _parts: usize) -> Option<Vec<usize>> {
        None
    }
}

pub fn inverse(order: &[usize]) -> Vec<usize> {
    let mut places = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &point)| places[point] = place);
    places
}
