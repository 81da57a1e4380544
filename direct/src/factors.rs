//! The factorisations: L D Lᵀ and L U without pivoting in a minimum degree order, and L U with partial pivoting in COLAMD's.
//!
//! faer stores columns where we store rows, so it is given the transpose.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::ldlt::factor::LdltRegularization;
use faer::perm::PermRef;
use faer::sparse::linalg::cholesky::{
    self, CholeskySymbolicParams, LdltRef, SymbolicCholesky, SymbolicCholeskyRaw,
};
use faer::sparse::linalg::lu::{self, LuRef, NumericLu, SymbolicLu};
use faer::sparse::linalg::{LuError, SupernodalThreshold, qr};
use faer::sparse::{SparseColMatRef, SymbolicSparseColMatRef, ops};
use faer::{Conj, MatMut, Par, Side};

use crate::fronts::Fronts;

pub type Transposed<'a> = SparseColMatRef<'a, usize, f64>;

/// Without pivoting, a pivot that is this small is replaced by the second figure, and refinement takes that back.
pub const VANISHED: f64 = 1e-13;
pub const IN_ITS_PLACE: f64 = 1e-8;

/// The length of an array for which there was none.
pub struct OutOfMemory(pub usize);

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub operations: f64,
    pub bytes: f64,
}

/// A symbolic analysis. The first solve computes the factors.
pub struct Factors {
    pub cost: Cost,
    kind: Kind,
    /// Whether that went well, once it has been tried.
    exist: Option<bool>,
}

enum Kind {
    Symmetric(Box<SymbolicCholesky<usize>>, Vec<f64>),
    Fronts(Box<SymbolicCholesky<usize>>, Vec<f64>),
    General(Box<(SymbolicLu<usize>, NumericLu<usize, f64>)>),
}

impl Factors {
    pub fn symmetric(matrix: Transposed) -> Result<Factors, OutOfMemory> {
        let (symbolic, cost) = analysed(matrix.symbolic(), SupernodalThreshold::AUTO)?;
        Ok(Factors { cost, kind: Kind::Symmetric(Box::new(symbolic), Vec::new()), exist: None })
    }

    /// `None` unless most entries face another across the diagonal.
    pub fn nearly_symmetric(matrix: Transposed) -> Result<Option<Factors>, OutOfMemory> {
        let (pattern, entries) = (matrix.symbolic(), matrix.val().len());
        let both =
            pattern.to_row_major().and_then(|rows| ops::union_symbolic(pattern, rows.as_ref().transpose()));
        let both = both.map_err(|_| OutOfMemory(entries))?;
        if entries == 0 || 2 * both.row_idx().len() > 3 * entries {
            return Ok(None);
        }
        let (symbolic, half) = analysed(both.as_ref(), SupernodalThreshold::FORCE_SUPERNODAL)?;
        let cost = Cost { operations: 2.0 * half.operations, bytes: 2.0 * half.bytes };
        Ok(Some(Factors { cost, kind: Kind::Fronts(Box::new(symbolic), Vec::new()), exist: None }))
    }

    /// However it pivots, L and U each fit in the Cholesky factor of Aᵀ A, which so bounds the cost.
    pub fn general(matrix: Transposed) -> Result<Factors, OutOfMemory> {
        let (n, pattern, lacking) = (matrix.nrows(), matrix.symbolic(), |_| OutOfMemory(matrix.val().len()));
        let symbolic = lu::factorize_symbolic_lu(pattern, Default::default()).map_err(lacking)?;
        let (order, rows): (PermRef<usize>, _) =
            (symbolic.col_perm(), pattern.to_row_major().map_err(lacking)?);
        let needs = [
            qr::col_etree_scratch::<usize>(n, n),
            qr::postorder_scratch::<usize>(n),
            qr::column_counts_aat_scratch::<usize>(n, n),
        ];
        let mut memory = scratch(StackReq::any_of(&needs))?;
        let stack = MemStack::new(&mut memory);
        let [mut parents, mut postorder, mut counts, mut firsts] = [(); 4].map(|()| vec![0; n]);
        let tree = qr::col_etree(pattern, Some(order), &mut parents, stack);
        qr::postorder(&mut postorder, tree, stack);
        qr::column_counts_ata(
            &mut counts,
            &mut firsts,
            rows.as_ref().transpose(),
            Some(order),
            tree,
            &postorder,
            stack,
        );
        let total = |power| counts.iter().map(|&count| (count as f64).powi(power)).sum::<f64>();
        let cost = Cost { operations: 2.0 * total(2), bytes: 16.0 * total(1) };
        Ok(Factors { cost, kind: Kind::General(Box::new((symbolic, NumericLu::new()))), exist: None })
    }

    /// Turns `b` into the solution, which is not finite if the factorisation has failed.
    pub fn solve(&mut self, matrix: Transposed, b: &mut [f64]) -> Result<(), OutOfMemory> {
        let exist = self.exist.map_or_else(|| self.factorise(matrix), Ok)?;
        if !*self.exist.insert(exist) {
            b.fill(f64::NAN);
            return Ok(());
        }
        let column = |b| MatMut::from_column_major_slice_mut(b, matrix.nrows(), 1);
        match &self.kind {
            Kind::Fronts(symbolic, values) => Fronts::of(symbolic).solve(values, b),
            Kind::Symmetric(symbolic, values) => {
                let mut memory = scratch(symbolic.solve_in_place_scratch::<f64>(1, Par::Seq))?;
                LdltRef::new(symbolic, values).solve_in_place_with_conj(
                    Conj::No,
                    column(b),
                    Par::Seq,
                    MemStack::new(&mut memory),
                );
            }
            Kind::General(own) => {
                let mut memory = scratch(own.0.solve_transpose_in_place_scratch::<f64>(1, Par::Seq))?;
                let factors = LuRef::new_unchecked(&own.0, &own.1);
                factors.solve_transpose_in_place_with_conj(
                    Conj::No,
                    column(b),
                    Par::Seq,
                    MemStack::new(&mut memory),
                );
            }
        }
        Ok(())
    }

    fn factorise(&mut self, matrix: Transposed) -> Result<bool, OutOfMemory> {
        let lacking = OutOfMemory((self.cost.bytes / 8.0) as usize);
        match &mut self.kind {
            Kind::Fronts(symbolic, values) => {
                values.clear();
                values.try_reserve_exact(2 * symbolic.len_val()).map_err(|_| lacking)?;
                Fronts::of(symbolic).factorise(matrix, values).map(|()| true)
            }
            Kind::Symmetric(symbolic, values) => {
                values.try_reserve_exact(symbolic.len_val()).map_err(|_| lacking)?;
                values.resize(symbolic.len_val(), 0.0);
                let mut memory =
                    scratch(symbolic.factorize_numeric_ldlt_scratch::<f64>(Par::Seq, Default::default()))?;
                let small_pivots = LdltRegularization {
                    dynamic_regularization_signs: None,
                    dynamic_regularization_delta: IN_ITS_PLACE,
                    dynamic_regularization_epsilon: VANISHED,
                };
                let (stack, params) = (MemStack::new(&mut memory), Default::default());
                Ok(symbolic
                    .factorize_numeric_ldlt(
                        values,
                        matrix,
                        Side::Upper,
                        small_pivots,
                        Par::Seq,
                        stack,
                        params,
                    )
                    .is_ok())
            }
            Kind::General(own) => {
                let (symbolic, numeric) = &mut **own;
                let mut memory =
                    scratch(symbolic.factorize_numeric_lu_scratch::<f64>(Par::Seq, Default::default()))?;
                match symbolic.factorize_numeric_lu(
                    numeric,
                    matrix,
                    Par::Seq,
                    MemStack::new(&mut memory),
                    Default::default(),
                ) {
                    Err(LuError::Generic(_)) => Err(lacking),
                    outcome => Ok(outcome.is_ok()),
                }
            }
        }
    }
}

/// The Cholesky factor of a symmetric pattern.
fn analysed(
    pattern: SymbolicSparseColMatRef<usize>,
    supernodes: SupernodalThreshold,
) -> Result<(SymbolicCholesky<usize>, Cost), OutOfMemory> {
    let params = CholeskySymbolicParams { supernodal_flop_ratio_threshold: supernodes, ..Default::default() };
    let symbolic = cholesky::factorize_symbolic_cholesky(pattern, Side::Upper, Default::default(), params)
        .map_err(|_| OutOfMemory(pattern.row_idx().len()))?;
    let square = |count: usize| (count as f64).powi(2);
    let (operations, entry_bytes) = match symbolic.raw() {
        SymbolicCholeskyRaw::Simplicial(own) => {
            (own.col_ptr().windows(2).map(|ends| square(ends[1] - ends[0])).sum(), 16.0)
        }
        SymbolicCholeskyRaw::Supernodal(own) => {
            let heights = (0..own.n_supernodes()).flat_map(|node| {
                let (width, below) = (
                    own.supernode_end()[node] - own.supernode_begin()[node],
                    own.supernode(node).pattern().len(),
                );
                below + 1..=below + width
            });
            (heights.map(square).sum(), 8.0)
        }
    };
    let cost = Cost { operations, bytes: entry_bytes * symbolic.len_val() as f64 };
    Ok((symbolic, cost))
}

fn scratch(need: StackReq) -> Result<MemBuffer, OutOfMemory> {
    MemBuffer::try_new(need).map_err(|_| OutOfMemory(need.size_bytes() / 8))
}
