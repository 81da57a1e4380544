//! A *chain* is launches that run together, tile by tile, so that each finds in the caches what those before it have left.
//! This is run-time tiling: it rests only on where along their columns the rows of each launch read and write.
//!
//! A *place* is a fraction of a column, so that arrays of different shapes line up.

use std::ops::Range;

use crate::access::Band;

/// One launch of a chain. Columns that no link writes do not count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub rows: usize,
    /// From the places of one row to those of the next.
    pitch: f64,
    /// The least and the greatest place of the first row.
    writes: [f64; 2],
    /// The same with what it reads.
    touches: [f64; 2],
}

impl Link {
    /// Each band comes with the length of its column. `None` unless the rows write ever further on.
    pub fn of(rows: usize, writes: &[(Band, usize)], reads: &[(Band, usize)]) -> Option<Link> {
        let pitch = writes.first().map(|&(band, len)| band.slope as f64 / len as f64)?;
        let covering = |[least, most]: [f64; 2], &(band, len): &(Band, usize)| {
            let drift = (band.slope as f64 / len as f64 - pitch) * (rows - 1) as f64;
            // Half an element parts neighbours, whatever the rounding.
            let [low, high] = [band.low as f64, band.high as f64 + 0.5].map(|index| index / len as f64);
            [least.min(low + drift.min(0.0)), most.max(high + drift.max(0.0))]
        };
        let is_empty = rows == 0 || writes.iter().chain(reads).any(|&(_, len)| len == 0);
        (pitch > 0.0 && !is_empty).then(|| {
            let writes = writes.iter().fold([f64::INFINITY, f64::NEG_INFINITY], covering);
            Link { rows, pitch, writes, touches: reads.iter().fold(writes, covering) }
        })
    }

    /// With its rows and all places in reverse.
    fn mirrored(self) -> Link {
        let last = self.pitch * (self.rows - 1) as f64;
        let mirror = |[low, high]: [f64; 2]| [-high - last, -low - last];
        Link { writes: mirror(self.writes), touches: mirror(self.touches), ..self }
    }
}

/// Says how many rows of each link can run before anything beyond a place has.
pub struct Front {
    /// The least places that earlier links have yet to write, and to touch.
    unwritten: f64,
    untouched: f64,
}

impl Front {
    pub fn at(place: f64) -> Front {
        Front { unwritten: place, untouched: place }
    }

    /// For the next link.
    pub fn rows(&mut self, link: &Link) -> usize {
        let below = |[_, high]: [f64; 2], limit: f64| ((limit - high) / link.pitch).ceil() as usize;
        let rows = below(link.touches, self.unwritten).min(below(link.writes, self.untouched));
        if rows < link.rows {
            let next = |[low, _]: [f64; 2]| low + link.pitch * rows as f64;
            self.unwritten = self.unwritten.min(next(link.writes));
            self.untouched = self.untouched.min(next(link.touches));
        }
        rows.min(link.rows)
    }
}

/// How far the last of `links` stays behind the first, in the middle of the columns.
pub fn skew<'l>(links: impl IntoIterator<Item = &'l Link>) -> f64 {
    let mut front = Front::at(0.5);
    links.into_iter().for_each(|link| _ = front.rows(link));
    0.5 - front.untouched
}

/// The rows of each link that depend on nothing outside `places`.
pub fn trapezoid(links: &[Link], places: Range<f64>) -> Vec<Range<usize>> {
    let (mut backward, mut forward) = (Front::at(-places.start), Front::at(places.end));
    let rows = |link: &Link| {
        let start = link.rows - backward.rows(&link.mirrored());
        start..forward.rows(link).max(start)
    };
    links.iter().map(rows).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rows of `width` in a column of 400, from `first` on, that read `reach` to each side.
    fn link(rows: usize, [first, width, reach]: [i64; 3]) -> Link {
        let band = |reach: i64| (Band::new(width, [first - reach, first + width - 1 + reach]), 400);
        Link::of(rows, &[band(0)], &[band(reach)]).unwrap()
    }

    #[test]
    fn a_stencil_stays_one_row_behind_the_one_before_it() {
        let sweeps = [link(38, [10, 10, 10]); 3];
        assert_eq!(trapezoid(&sweeps, 0.24..0.75), [10..28, 11..27, 12..26]);
        assert_eq!(trapezoid(&sweeps, f64::NEG_INFINITY..f64::INFINITY), [0..38, 0..38, 0..38]);
        assert!((skew(&sweeps) - 0.1).abs() < 1e-9);
    }

    #[test]
    fn links_of_other_shapes_line_up_and_an_edge_holds_nothing_back() {
        let links = [link(10, [0, 1, 0]), link(390, [10, 1, 10]), link(40, [0, 10, 0])];
        assert_eq!(trapezoid(&links, f64::NEG_INFINITY..0.5), [0..10, 0..180, 0..18]);
    }

    #[test]
    fn a_read_from_the_far_end_holds_all_back() {
        let [edge, far] = [0, 380].map(|low| (Band::new(1, [low, low]), 400));
        let links = [Link::of(10, &[edge], &[far]).unwrap(), link(40, [0, 10, 0])];
        assert_eq!(trapezoid(&links, f64::NEG_INFINITY..0.5), [0..0, 0..0]);
    }
}
