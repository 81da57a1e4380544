//! Cuts the rows of a nested array into parts of equal work, where equal counts of rows would be far from that.

/// What a row costs beyond its entries, in entries.
pub const ROW_WORK: usize = 3;
/// The stretches of rows whose work is looked at, for each part.
const SAMPLES_PER_PART: usize = 256;
/// How many times its share of the work a part may get, before moving rows is worth it.
pub const TOLERATED: f64 = 1.1;

/// The coordinates of a mark.
const ROW: usize = 0;
const WORK: usize = 1;

/// How the work of an index space grows along it.
#[derive(Clone, Debug, PartialEq)]
pub struct Balance {
    /// Rows from 0 to their number, each with the work before it. Both ascend strictly.
    marks: Vec<[f64; 2]>,
}

impl Balance {
    /// The rows whose offsets [`Balance::of`] asks for.
    pub fn samples(rows: usize, parts: usize) -> impl Iterator<Item = usize> {
        (0..rows).step_by(rows.div_ceil(parts * SAMPLES_PER_PART).max(1)).chain([rows])
    }

    /// `edges` are the fractions of the work at which the parts meet, from 0 to 1. `None` if cutting the rows
    /// themselves at those fractions does nearly as well.
    pub fn of(rows: usize, edges: &[f64], offset: impl Fn(usize) -> i64) -> Option<Balance> {
        let entries = |row: usize| offset(row) as f64 - offset(0) as f64;
        let marks = Balance::samples(rows, edges.len() - 1)
            .map(|row| [row as f64, entries(row) + (ROW_WORK * row) as f64]);
        let balance = Balance { marks: marks.collect() };
        let before = |fraction: f64| balance.along(ROW, fraction);
        let overloaded =
            |part: &[f64]| before(part[1]) - before(part[0]) > TOLERATED * (part[1] - part[0]) * before(1.0);
        let ascends = balance.marks.is_sorted_by(|a, b| a[WORK] < b[WORK]);
        (rows > 0 && ascends && edges.windows(2).any(overloaded)).then_some(balance)
    }

    /// The row before which this fraction of the work lies.
    pub fn edge(&self, fraction: f64) -> usize {
        self.along(WORK, fraction).round() as usize
    }

    /// The other coordinate of the line through the marks, at a fraction of its extent on `axis`.
    fn along(&self, axis: usize, fraction: f64) -> f64 {
        let (last, other) = (self.marks.len() - 1, 1 - axis);
        let goal = fraction * self.marks[last][axis];
        let after = self.marks.partition_point(|mark| mark[axis] < goal).clamp(1, last);
        let (from, to) = (self.marks[after - 1], self.marks[after]);
        from[other] + (to[other] - from[other]) * (goal - from[axis]) / (to[axis] - from[axis])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_skewed_rows_are_cut_by_work() {
        let edges = [0.0, 0.25, 1.0];
        assert_eq!(Balance::of(10_000, &edges, |row| 7 * row as i64), None);
        assert_eq!(Balance::of(0, &edges, |_| 0), None);
        let triangle = Balance::of(10_000, &edges, |row| (row * row) as i64).unwrap();
        assert_eq!(edges.map(|fraction| triangle.edge(fraction)), [0, 4999, 10_000]);
    }
}
