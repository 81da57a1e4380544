//! The meaning of forms, statements and faults.

use std::cell::RefCell;

use scl_lang::reference::{Value, run};

use crate::{Doubling, gives, valid};

#[track_caller]
fn equals(expression: &str, expected: &str) {
    gives(&format!("output it = {expression};"), expected);
}

#[test]
fn forms_keep_order() {
    equals("reduce([[1], [2, 3], [4]], fill(0, 0), |a, b| concat(a, b))", "[1, 2, 3, 4]");
    equals("scan([1, 0, 2, 0], 0, |a, b| if b != 0 { b } else { a })", "[1, 1, 2, 2]");
    equals("filter(iota(7), |x| x % 3 == 0)", "[0, 3, 6]");
    equals("group_by(iota(5), 3, |x| x % 2)", "[[0, 2, 4], [1, 3], []]");
    equals("segment(iota(4), [1, 0, 3])", "[[0], [], [1, 2, 3]]");
    equals("scatter([1, 1, 1], [2, 0, 2], [5, 6, 7], add)", "[7, 1, 13]");
    equals("pipe([1, 2], |x| x + 1, farm(|x| x * 0.5))", "[1.0, 1.5]");
    equals("(partition(|| 1, || true), choose(|| 1, || 2), team().size)", "((1, true), 1, 1)");
}

#[test]
fn sorting_is_stable_with_nan_last() {
    equals("sort([0.0 / 0.0, 0.0, INF, -0.0, -1.0])", "[-1.0, 0.0, -0.0, inf, NaN]");
    equals("sort_by([5, 2, 3, 4], |x| (x % 2, 0.0))", "[2, 4, 5, 3]");
}

#[test]
fn views_of_grids_read_and_write_the_right_cells() {
    let grid = "let g = tabulate((2, 3), |i, j| 10 * i + j);";
    gives(
        &format!("{grid} output it = (g[.., 1], g[1, ..], g[.., 1..][1, 1]);"),
        "([1, 11], [10, 11, 12], 12)",
    );
    gives(&format!("{grid} g[.., 0] = g[.., 2]; g[0, 1..] = 7; output g;"), "[[2, 7, 7], [12, 11, 12]]");
    gives(
        &format!("{grid} let v = g[.., 1]; v[0] = 5; output v; output g;"),
        "[5, 11] [[0, 1, 2], [10, 11, 12]]",
    );
}

#[test]
fn only_the_periodic_array_wraps() {
    let read = "skeleton at(xs: [int], i: int) -> int { xs[i] } let xs = iota(3);";
    gives(&format!("{read} output it = periodic_stencil(xs, 1, |i| at(xs, i - 1));"), "[2, 0, 1]");
    gives(
        &format!("{read} let ys = iota(3); output it = periodic_stencil(xs, 1, |i| ys[i - 1]);"),
        "line 1: index -1 is out of range for length 3",
    );
    gives(&format!("{read} output it = stencil(xs, 1, |i| xs[i - 1] + 9);"), "[0, 9, 2]");
}

#[test]
fn a_change_leaves_aliases_alone() {
    gives("let a = [[1], [2]]; let b = a; b[1][0] = 3; output a; output b;", "[[1], [2]] [[1], [3]]");
}

#[test]
fn element_updates_do_not_copy_the_array() {
    gives(
        "let xs = fill(200_000, 1); for i in 1..len(xs) { xs[i] += xs[i - 1]; } output it = xs[len(xs) - 1];",
        "200000",
    );
}

#[test]
fn recursion_reaches_its_depth_through_functions_and_the_prelude() {
    let down = "skeleton down(n: int) -> int { if n == 0 { 0 } else { sum(map([n], |k| down(k - 1) + 1)) } }";
    gives(&format!("{down} output it = down(10_000);"), "10000");
    gives(&format!("{down} output it = down(-1);"), "line 1: the recursion is deeper than 10,000 calls");
}

#[test]
fn bad_sizes_are_faults() {
    equals("iota(-2)", "line 1: the size -2 is negative");
    equals("segment(iota(2), [3, -1])", "line 1: the size -1 is negative");
    equals(
        "iota(3)[1..-1]",
        "line 1: the view 1..-1 does not lie within length 3; no bound counts from the end, but `len(xs) - 1` does",
    );
    equals("iota(3)[2..1]", "line 1: the view 2..1 ends before it starts");
    equals("iota(2) + iota(3)", "line 1: lengths 2 and 3 must be equal");
    equals("group_by([4], 2, |x| x)", "line 1: index 4 is out of range for length 2");
    equals("reshape(iota(5), (2, 3))", "line 1: a shape of 6 cells cannot hold an array of length 5");
    equals(
        "fill((INT_MAX, 4), 0)",
        "line 1: there is not enough memory for an array of 9223372036854775807 elements",
    );
}

#[test]
fn a_fault_in_a_library_names_the_innermost_calling_line() {
    gives(
        "skeleton pick(xs: [int]) -> [int] {\n gather(xs, [5])\n}\noutput it = pick([1]);",
        "line 2: index 5 is out of range for length 1",
    );
}

#[test]
fn an_extern_kernel_gives_its_result_then_its_arrays() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("f.c");
    std::fs::write(&file, "").unwrap();
    let kernel = "kernel f(xs: [f64], out ys: [f64; len(xs) - 1], inout seen: [int]) -> f64;";
    gives(
        &format!("extern \"c\" {file:?} {kernel} output it = f([1.0, 2.0, 3.0], [4]);"),
        "(1.0, [2.0, 4.0], [-4])",
    );
}

#[test]
fn print_abbreviates_long_arrays() {
    let (program, sources) = valid("print(\"step\", #{ b: true, a: 0.5 }, iota(20));");
    let lines = RefCell::new(Vec::new());
    let keep = |emission| {
        let scl_lang::reference::Emission::Line(line) = emission else { return Err("no line".to_owned()) };
        lines.borrow_mut().push(line);
        Ok(())
    };
    run(&program, &sources, Vec::new(), &Doubling, &keep).unwrap();
    assert_eq!(lines.into_inner(), ["step #{ a: 0.5, b: true } [0, 1, 2, 3, 4, 5, 6, 7, ... 12 more]"]);
}

#[test]
fn values_survive_the_trip_through_columns() {
    let (program, sources) =
        valid("output it = tabulate(3, |i| (split(iota(i), 2), fill((i, 2), #{ x: 0.5 * i })));");
    let data = run(&program, &sources, Vec::new(), &Doubling, &|_| Ok(())).unwrap().remove(0);
    assert_eq!(Value::from_leaves(&data.ty, &data.leaves).to_data(&data.ty), data);
}
