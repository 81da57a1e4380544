//! L U without pivoting, by the multifrontal method. The factors have the pattern of the Cholesky factor of A + Aᵀ, which is
//! several times smaller than what partial pivoting must allow for. faer analyses that pattern, and does the dense work.

use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_unit_lower_triangular_in_place};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::sparse::linalg::cholesky::supernodal::SymbolicSupernodalCholesky;
use faer::sparse::linalg::cholesky::{SymbolicCholesky, SymbolicCholeskyRaw};
use faer::{Accum, MatMut, MatRef, Par};

use crate::factors::{IN_ITS_PLACE, OutOfMemory, Transposed, VANISHED};

/// Up to this many pivots are eliminated one by one.
const FEW: usize = 8;

pub struct Fronts<'a> {
    tree: &'a SymbolicSupernodalCholesky<usize>,
    /// The unknown at each place of the order, and the place of each unknown.
    order: &'a [usize],
    places: &'a [usize],
}

impl<'a> Fronts<'a> {
    pub fn of(symbolic: &'a SymbolicCholesky<usize>) -> Fronts<'a> {
        let (SymbolicCholeskyRaw::Supernodal(tree), Some(order)) = (symbolic.raw(), symbolic.perm()) else {
            unreachable!("bug in spp: an analysis lacks supernodes or an order")
        };
        let (order, places) = order.arrays();
        Fronts { tree, order, places }
    }

    /// The first pivot of each front, their count, and its other places. A front comes after those that update it.
    fn each(&self) -> impl DoubleEndedIterator<Item = (usize, usize, &'a [usize])> {
        let tree = self.tree;
        (0..tree.n_supernodes()).map(move |node| {
            let first = tree.supernode_begin()[node];
            (first, tree.supernode_end()[node] - first, tree.supernode(node).pattern())
        })
    }

    /// Appends, for each front, the columns of its pivots and then their rows. `values` has room for those.
    pub fn factorise(&self, matrix: Transposed, values: &mut Vec<f64>) -> Result<(), OutOfMemory> {
        let columns = matrix.to_row_major().map_err(|_| OutOfMemory(matrix.val().len()))?;
        let (columns, places) = (columns.as_ref().transpose(), self.places);
        // What is left of earlier fronts, by the first place that it updates.
        let mut updates: Vec<Vec<(&[usize], Vec<f64>)>> = vec![Vec::new(); places.len()];
        let (mut within, mut front) = (vec![0; places.len()], Vec::new());
        for (first, width, rest) in self.each() {
            let size = width + rest.len();
            (first..first + width).chain(rest.iter().copied()).enumerate().for_each(|(k, at)| within[at] = k);
            front.clear();
            front.try_reserve(size * size).map_err(|_| OutOfMemory(size * size))?;
            front.resize(size * size, 0.0);
            for (k, pivot) in (first..first + width).enumerate() {
                for (other, val) in line(matrix, self.order[pivot], places).filter(|e| e.0 >= pivot) {
                    front[within[other] * size + k] += val;
                }
                for (other, val) in line(columns, self.order[pivot], places).filter(|e| e.0 > pivot) {
                    front[k * size + within[other]] += val;
                }
                for (pattern, update) in std::mem::take(&mut updates[pivot]) {
                    let targets: Vec<usize> = pattern.iter().map(|&at| within[at]).collect();
                    for (column, own) in targets.iter().zip(update.chunks(targets.len())) {
                        let column = &mut front[column * size..][..size];
                        targets.iter().zip(own).for_each(|(&row, val)| column[row] += val);
                    }
                }
            }
            eliminate(MatMut::from_column_major_slice_mut(&mut front, size, size), width);
            values.extend(&front[..width * size]);
            let done = MatRef::from_column_major_slice(&front, size, size);
            (0..width).for_each(|k| values.extend(done.row(k).iter()));
            if let Some(&next) = rest.first() {
                let left: Vec<_> = front.chunks(size).skip(width).map(|column| &column[width..]).collect();
                updates[next].push((rest, left.concat()));
            }
        }
        Ok(())
    }

    pub fn solve(&self, values: &[f64], b: &mut [f64]) {
        let (mut x, mut at): (Vec<f64>, _) = (self.order.iter().map(|&i| b[i]).collect(), 0);
        let mut own: Vec<f64> = Vec::new();
        let gather = |own: &mut Vec<f64>, x: &[f64], (first, width, rest): (usize, usize, &[usize])| {
            own.clear();
            own.extend(x[first..first + width].iter().chain(rest.iter().map(|&i| &x[i])));
            own.len()
        };
        for front @ (first, width, rest) in self.each() {
            let size = gather(&mut own, &x, front);
            for (k, column) in values[at..][..width * size].chunks(size).enumerate() {
                let known = own[k];
                own[k + 1..].iter_mut().zip(&column[k + 1..]).for_each(|(x, l)| *x -= l * known);
            }
            x[first..first + width].copy_from_slice(&own[..width]);
            rest.iter().zip(&own[width..]).for_each(|(&i, &new)| x[i] = new);
            at += 2 * width * size;
        }
        for front @ (first, width, _) in self.each().rev() {
            let size = gather(&mut own, &x, front);
            for (k, row) in values[..at][at - width * size..].chunks(size).enumerate().rev() {
                let known: f64 = own[k + 1..].iter().zip(&row[k + 1..]).map(|(x, u)| u * x).sum();
                own[k] = (own[k] - known) / row[k];
            }
            x[first..first + width].copy_from_slice(&own[..width]);
            at -= 2 * width * size;
        }
        self.order.iter().zip(x).for_each(|(&i, x)| b[i] = x);
    }
}

/// The entries of one line, with their indices as `places`.
fn line<'m>(lines: Transposed<'m>, k: usize, places: &'m [usize]) -> impl Iterator<Item = (usize, f64)> {
    lines.row_idx_of_col(k).map(|i| places[i]).zip(lines.val_of_col(k).iter().copied())
}

/// Turns the first `count` columns and rows into those of L and U, and the rest into their Schur complement.
fn eliminate(mut front: MatMut<f64>, count: usize) {
    let (mut corner, mut right, mut below, rest) = front.rb_mut().split_at_mut(count, count);
    if count > FEW {
        eliminate(corner.rb_mut(), count / 2);
        eliminate(corner.rb_mut().get_mut(count / 2.., count / 2..), count - count / 2);
    } else {
        for k in 0..count {
            if corner[(k, k)].abs() < VANISHED {
                corner[(k, k)] = IN_ITS_PLACE.copysign(corner[(k, k)]);
            }
            for i in k + 1..count {
                corner[(i, k)] /= corner[(k, k)];
                (k + 1..count).for_each(|j| corner[(i, j)] -= corner[(i, k)] * corner[(k, j)]);
            }
        }
    }
    solve_unit_lower_triangular_in_place(corner.rb(), right.rb_mut(), Par::Seq);
    solve_lower_triangular_in_place(corner.rb().transpose(), below.rb_mut().transpose_mut(), Par::Seq);
    matmul(rest, Accum::Add, below.rb(), right.rb(), -1.0, Par::Seq);
}
