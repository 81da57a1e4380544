//! The sliced kernel against the plain one, on shapes that reach every part of the layout.

use std::sync::Arc;

use scl_lang::check::{Request, check};
use scl_lang::data::{Column, LeafType};
use scl_lang::ir::Var;
use scl_lang::lower::lower;
use scl_lang::scalar::{Scalar, random};
use scl_lang::types::ScalarType;
use spp_placement::Plan;
use spp_placement::partials::partial_words;

use super::window::Window;
use super::{Layout, SellRows, running_totals};
use crate::native::{Code, Memory, RawValue};
use crate::pool::Pool;

/// A square matrix, as the indices in each row.
type Pattern = Vec<Vec<i64>>;

fn below(bound: usize, seed: usize, draw: usize) -> usize {
    (random(seed as i64, draw as i64) * bound as f64) as usize
}

fn stencil(rows: i64, deltas: &[i64]) -> Pattern {
    let row = |i: i64| {
        deltas.iter().map(|delta| i + delta).filter(|&j| (0..rows).contains(&j) && j % 29 > 0).collect()
    };
    (0..rows).map(row).collect()
}

/// Unsorted, with repeats, with empty rows and with a few long ones.
fn scattered(rows: usize) -> Pattern {
    let length = |i| if i % 997 == 5 { 3000 } else { below(7, 0, i) };
    (0..rows).map(|i| (0..length(i)).map(|k| below(rows, i, k) as i64).collect()).collect()
}

fn ints(values: impl IntoIterator<Item = i64>) -> Memory {
    Memory::shared(Arc::new(Column::Int(values.into_iter().collect())))
}

fn offsets_and_index(pattern: &Pattern) -> (Memory, Memory) {
    let offsets = running_totals(pattern.iter().map(Vec::len));
    (ints(offsets.into_iter().map(|offset| offset as i64)), ints(pattern.concat()))
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers(ty: ScalarType, length: usize, seed: usize) -> Memory {
    let mut column = Memory::new(ty, length).unwrap();
    for (at, number) in (0..length).map(|at| (at, below(9, seed, at) as i8 - 4)) {
        let value = match ty {
            ScalarType::Int => Scalar::Int(number.into()),
            ScalarType::F64 => Scalar::F64(number.into()),
            ScalarType::F32 => Scalar::F32(number.into()),
            ScalarType::Bool => Scalar::Bool(number > 0),
        };
        column.set(at, value);
    }
    column
}

fn layout(pattern: &Pattern, threads: usize) -> Option<Layout> {
    let (offsets, index) = offsets_and_index(pattern);
    Layout::of(
        offsets.ints(),
        Some(index.ints()),
        0..pattern.len(),
        &Pool::new(threads, None, false),
        usize::MAX,
    )
}

/// `body` updates `x` from the rows `A`, in a loop.
fn assert_same_as_plain(element: &str, body: &str) {
    let text = format!(
        "input A: [[{{ col: int, val: {element}, flag: bool }}]]; input start: [{element}]; input trips: int;
         let x = start; for trip in 0..trips {{ {body} }} output x;"
    );
    let checked = check(&Request {
        text,
        loaded: ["A", "start", "trips"].map(String::from).into(),
        ..Request::default()
    });
    let tree = checked.program.unwrap_or_else(|| panic!("{:?}", checked.diagnostics));
    let program = lower(&tree, &checked.sources).unwrap();
    let plan = Arc::new(Plan::new(Arc::new(checked.sources), Arc::new(tree), program));
    let step = plan.steps.iter().find(|step| step.pass().is_some_and(|(_, pass)| pass.rows_recur)).unwrap();
    let ((pass, pass_plan), vars) = (step.pass().unwrap(), &plan.program.vars);
    let rows = pass_plan.rows.as_ref().unwrap();
    let home = tempfile::tempdir().unwrap();
    let code = Code::new(plan.clone(), home.path(), Box::new(|_| Ok(()))).unwrap();
    code.build(&[step.id]).unwrap();

    let pool = Pool::new(3, None, false);
    for pattern in [
        stencil(1003, &[-40, -1, 0, 1, 40]),
        stencil(700, &[5, -9, 5]),
        scattered(5),
        scattered(2100),
        scattered(70_001),
    ] {
        let (size, (offsets, index)) = (pattern.len(), offsets_and_index(&pattern));
        let filled = |var: &Var| numbers(vars.ty(*var).scalar(), size.max(index.len()), var.0 as usize);
        let columns: Vec<Memory> = step.captures.iter().map(filled).collect();
        let column = |var: Var| match var {
            _ if var == rows.offsets => &offsets,
            _ if Some(var) == rows.index => &index,
            _ => &columns[step.slot(var)],
        };
        let argument = |&var: &Var| match vars.ty(var) {
            LeafType::Scalar(_) => RawValue::scalar(Scalar::Int(size as i64)),
            LeafType::Column(_) => column(var).raw(),
        };
        let args: Vec<RawValue> = step.captures.iter().map(argument).collect();
        let streams: Vec<&Memory> = rows.streams.iter().map(|&stream| column(stream)).collect();
        let own = 1..size;
        let layout = Layout::of(offsets.ints(), rows.index.map(|_| index.ints()), own, &pool, 100).unwrap();
        let slices = SellRows::fill(Arc::new(layout), offsets.ints(), &streams, &pool).unwrap();

        let [plain, sliced] = [None, Some(slices.raw())].map(|layout| {
            let written = step.stmt.results.iter().filter(|&&result| vars.ty(result).is_column());
            let outputs: Vec<Memory> = written.map(filled).collect();
            let raw: Vec<RawValue> = outputs.iter().map(Memory::raw).collect();
            let variant = code.kernel(step.id).variant(
                (0, 0, &[]),
                |_| None,
                spp_placement::kernel::Circumstances { is_stored: layout.is_some(), ..Default::default() },
            );
            // SAFETY: every column is long enough and outlives the pass, and the slices are those of its rows.
            let bound = unsafe { code.pass((step.id, variant, size), &args, &raw) };
            let long_rows = slices.fold_long_rows(&bound, &pool).unwrap();
            assert_eq!(long_rows.is_empty(), size != 2100);
            let run = |points| {
                let mut partial = vec![0; partial_words(pass)];
                bound.run(points, layout.zip(Some(&long_rows[..])), &mut partial).unwrap();
                partial
            };
            let partial_results: Vec<Vec<u64>> =
                slices.layout.split(&(1..size), 2).into_iter().map(run).collect();
            (partial_results, outputs.iter().map(|output| output.bytes(0..size).to_vec()).collect::<Vec<_>>())
        });
        assert!(plain == sliced, "the kernels differ on {size} rows");
    }
}

#[test]
fn a_product_feeds_a_reduction() {
    let body = "let y = map(A, |row| sum(map(row, |e| e.val * x[e.col]))); x = y * sum(y * y);";
    assert_same_as_plain("f64", body);
}

#[test]
fn each_row_folds_in_its_own_order() {
    let body = "x = imap(A, |i, row| {
        let maps = map(row, |e| (2 * x[e.col] + 3, e.val + e.col * i));
        let (a, b) = reduce(maps, (1, 0), |(a, b), (c, d)| (a * c, b * c + d));
        a + b
    });";
    assert_same_as_plain("int", body);
}

#[test]
fn rows_without_an_index_fold_narrow_streams() {
    let body = "x = map(A, x, |row, own| maximum(map(row, |e| if e.flag { own } else { e.val })));";
    assert_same_as_plain("f32", body);
}

#[test]
fn nearly_all_rows_of_a_stencil_form_bands() {
    let slices = layout(&stencil(10_000, &[-100, -1, 0, 1, 100]), 2).unwrap();
    let dia_blocks = slices.windows.iter().map(|Window { dia_blocks: [first, last], .. }| last - first);
    assert!(dia_blocks.sum::<usize>() > 620);
}

#[test]
fn bands_with_the_same_values_share_them() {
    let (pattern, pool) = (stencil(10_000, &[-100, -1, 0, 1, 100]), Pool::new(2, None, false));
    let (offsets, index) = offsets_and_index(&pattern);
    let [alike, unlike] = [ints(index.ints().iter().map(|_| 7)), ints(0..index.len() as i64)].map(|values| {
        let layout = Arc::new(layout(&pattern, 2).unwrap());
        SellRows::fill(layout, offsets.ints(), &[&values], &pool).unwrap().bytes()
    });
    assert!(unlike > 8 * index.len() as u64 && alike < unlike / 5, "{alike} of {unlike} bytes");
}

#[test]
fn indices_are_as_narrow_as_their_spread_allows() {
    for (rows, near) in [(3000, true), (100_000, false)] {
        let slices = layout(&scattered(rows), 1).unwrap();
        assert!(slices.windows.iter().all(|window| (window.base >= 0) == near));
    }
}

#[test]
fn a_split_covers_the_rows_by_work() {
    let pattern: Pattern = (0..4000).map(|row| vec![3; if row < 1000 { 100 } else { 1 }]).collect();
    let slices = layout(&pattern, 2).unwrap();
    assert_eq!(slices.index_range(), 3..4);
    assert!((500..620).contains(&slices.split(&(0..4000), 2)[0].end));
    for parts in [1, 3, 1000] {
        assert!(slices.split(&(0..4000), parts).into_iter().flatten().eq(0..4000));
    }
}

#[test]
fn threads_share_a_matrix_of_few_windows_evenly() {
    let pattern: Pattern = (0..600).map(|row| (0..20).map(|k| below(600, row, k) as i64).collect()).collect();
    assert_eq!(layout(&pattern, 3).unwrap().split(&(0..600), 3), [0..200, 200..400, 400..600]);
}

#[test]
fn a_share_reaches_as_far_as_its_indices() {
    let slices = layout(&(0..1600).map(|row| vec![row + 7, row + 100]).collect(), 2).unwrap();
    assert_eq!([0..800, 800..1600].map(|share| slices.reach(&share)), [Some(7..900), Some(807..1700)]);
}

#[test]
fn rows_that_gain_nothing_or_do_not_fit_are_refused() {
    for pattern in [vec![], vec![vec![], vec![]], vec![vec![0, -1]], vec![vec![1 << 31]]] {
        assert!(layout(&pattern, 2).is_none());
    }
}

#[test]
fn the_index_comes_back_from_a_layout() {
    for pattern in [stencil(1003, &[-40, -1, 0, 1, 40]), stencil(700, &[5, -9, 5]), scattered(70_001)] {
        let mut restored = vec![-1; pattern.concat().len()];
        layout(&pattern, 3).unwrap().restore_index(&mut restored);
        assert!(restored == pattern.concat());
    }
}
