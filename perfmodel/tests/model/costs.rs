//! Cost formulas, against counts that were worked out from the programs' text.

use spp_perfmodel::cost::{Formulas, input_size, models};

use super::{CG, plan, plan_with};

/// Those of the skeleton `name` or, if that is empty, of the program.
fn formulas(text: &str, name: &str) -> Formulas {
    let plan = plan(text);
    let mut all = models(&plan.tree, &plan.sources).into_iter();
    all.find(|model| model.skeleton.as_ref().map_or("", |(own, _)| own) == name).unwrap().formulas.unwrap()
}

fn operations(statements: &str) -> String {
    formulas(&format!("input n: int = 5; input xs: [f64] = [1.0]; {statements}"), "").operations
}

#[test]
fn a_skeleton_costs_what_it_calls_at_the_sizes_of_the_arguments() {
    let spmv = formulas(CG, "spmv");
    assert_eq!([spmv.operations, spmv.bytes], ["2·entries(A.rows)", "16·len(A.rows) + 24·entries(A.rows)"]);

    // `len(b)` and `A.cols` must equal `len(A.rows)`, so one name serves all three.
    let cg = formulas(CG, "conjugate_gradient");
    assert_eq!(cg.operations, "trips@20·(10·len(A.rows) + 2·entries(A.rows) + 5) + 2·len(A.rows) + 2");
    assert_eq!(cg.calls, [("dot".into(), "2·trips@20 + 1".into()), ("spmv".into(), "trips@20".into())]);
    assert_eq!(cg.legend, ["trips@20 is the mean number of trips of the loop at test.scl:20:5"]);
}

#[test]
fn grids_have_rows_and_columns() {
    let gemm = formulas("use linalg; let M = fill((2, 2), 1.0); output P = gemm(M, M);", "gemm");
    assert_eq!(gemm.operations, "2·rows(M)·columns(M)·columns(N)");
    assert_eq!(gemm.bytes, "rows(M)·columns(N)·(16·columns(M) + 8)");
}

#[test]
fn triangular_loops_are_summed_exactly() {
    let square = "let t = xs[0]; for i in 0..n { for j in 0..i { t += 1.0; } } output t;";
    assert_eq!(operations(square), "n^2/2 - n/2");
    let cube = "let t = xs[0]; for i in 0..n { for j in 0..i { for k in 0..j { t += 1.0; } } } output t;";
    assert_eq!(operations(cube), "n^3/6 - n^2/2 + n/3");
    assert_eq!(operations("output t = sum(flatten(tabulate(n, |i| fill(i, 1.0))));"), "n^2/2 - n/2");
}

#[test]
fn rearranging_keeps_track_of_sizes() {
    assert_eq!(operations("output t = sum(concat(xs, xs[1..], [0.0]));"), "2·len(xs)");
    assert_eq!(operations("output t = map(segment(xs, fill(n, 1)), sum);"), "len(xs)");
    assert_eq!(operations("output t = sort(xs);"), "len(xs)·log2(len(xs))");
    assert_eq!(operations("output t = sum(filter(xs, |x| x > 0.0));"), "kept@1 + len(xs)");
}

#[test]
fn a_branch_counts_as_its_dearer_side() {
    assert_eq!(operations("output t = if n > 0 { sum(xs) } else { sum(xs * xs) };"), "2·len(xs) + 1");
    assert_eq!(operations("output t = if 1 > 0 { sum(xs) } else { sum(xs * xs) };"), "len(xs)");
}

#[test]
fn sizes_that_depend_on_the_data_are_named_and_never_guessed() {
    let offsets =
        "let starts = iota(n); let t = xs[0]; for k in starts[0]..starts[1] { t += 1.0; } output t;";
    assert_eq!(operations(offsets), "trips@1");
    assert_eq!(
        operations("output t = sum(flatten(tabulate(n, |i| fill(n / (i + 1), 1.0))));"),
        "n·(size@1 + 2)"
    );
    let growing = "for _ in 0..n { xs = concat(xs, [sum(xs)]); } output t = xs;";
    assert_eq!(operations(growing), "len(xs)@1·n");
    let fold = "output t = sum(reduce(fill(n, xs), xs, |a, b| concat(a, b)));";
    assert_eq!(operations(fold), "size@1");
}

#[test]
fn recursion_is_a_recurrence_unless_its_cost_is_stated() {
    let fib =
        "skeleton fib(n: int) -> int { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } } output f = fib(9);";
    assert_eq!(formulas(fib, "fib").operations, "fib.operations(n - 2) + fib.operations(n - 1) + 4");
    assert_eq!(formulas(&format!("@cost(2 ** n) {fib}"), "fib").operations, "O(pow(2, n))");
}

#[test]
fn a_stated_cost_stands_in_for_work_that_cannot_be_counted() {
    let program = |attribute: &str| {
        let kernel = r#"kernel digits(n: int) -> int { `${n}`.len() }"#;
        format!("input m: int = 3; {attribute} {kernel} output t = tabulate(m, |_| digits(2 * m));")
    };
    assert_eq!(formulas(&program(""), "").operations, "m·(work(digits) + 1)");
    assert_eq!(formulas(&program("@cost(n * n)"), "").operations, "m·(O(4·m^2) + 1)");
}

#[test]
fn counting_gives_up_on_a_program_whose_calls_multiply() {
    let levels = (1..30).map(|k| format!("skeleton f{k}(x: int) -> int {{ f{0}(x) + f{0}(x + 1) }}", k - 1));
    let text = format!(
        "skeleton f0(x: int) -> int {{ x }} {} input x: int = 1; output y = f29(x);",
        levels.collect::<String>()
    );
    let checked = scl_lang::check::check(&scl_lang::check::Request { text, ..Default::default() });
    let all = models(&checked.program.unwrap(), &checked.sources);
    assert_eq!(all[0].formulas, None);
    assert_eq!(all[3].formulas.as_ref().unwrap().operations, "6");
}

#[test]
fn an_input_has_the_size_that_its_text_gives() {
    let size = |name: &str, value: &str| {
        let plan = plan_with(CG, &[(name, value)], &[]);
        input_size(&plan.tree, &plan.sources, name)
    };
    assert_eq!(size("A", "poisson3d(2000)"), Some(("len(A.rows)".into(), 8e9)));
    assert_eq!(size("limit", "1 << 10"), Some(("limit".into(), 1024.0)));
    assert_eq!(size("tol", "1e-12"), Some(("tol".into(), 1e-12)));
    assert_eq!(size("limit", "sum([1, 2])"), None);
}
