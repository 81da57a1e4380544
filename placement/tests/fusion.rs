//! The shape of optimised programs: where fusion and simplification fire, and where they must not.
//!
//! That they keep results is for the end-to-end programs to show.

use scl_lang::check::{Request, check};
use scl_lang::diagnostic::Diagnostic;
use scl_lang::ir::{Block, Op, Program, SinkKind};
use scl_lang::lower::lower;
use scl_lang::source::Sources;
use scl_lang::tree;
use spp_placement::fusion::optimise;

const INPUTS: &str = "use linalg;
    input n: int = 9;
    input xs: [f64] = fill(n, 1.0);
    input ys: [f64] = fill(n, 2.0);
    input g: grid2<f64> = fill((n, n), 3.0);
    input A: sparse = poisson3d(3);
";

fn checked(statements: &str) -> (tree::Program, Sources) {
    let checked = check(&Request { text: format!("{INPUTS}{statements}"), ..Request::default() });
    (checked.program.unwrap_or_else(|| panic!("{:?}", checked.diagnostics)), checked.sources)
}

fn lowered(statements: &str) -> Result<Program, Diagnostic> {
    let (tree, sources) = checked(statements);
    lower(&tree, &sources)
}

fn optimised(statements: &str) -> Program {
    let (tree, sources) = checked(statements);
    let mut program = lower(&tree, &sources).unwrap();
    optimise(&mut program, &tree);
    program
}

/// A letter for each pass, loop, store and print, with what is inside it in brackets. A pass is `P`, followed by
/// the initials of its sinks.
fn outline(block: &Block) -> String {
    let parts = block.stmts.iter().map(|stmt| {
        let inside: Vec<_> =
            stmt.op.blocks().into_iter().map(outline).filter(|part| !part.is_empty()).collect();
        let head = match &stmt.op {
            Op::Pass(pass) => {
                pass.sinks.iter().map(|sink| initial(&sink.kind)).fold("P".to_owned(), |a, b| a + b)
            }
            Op::Loop(_) => "L".to_owned(),
            Op::Store { .. } | Op::Paste(_) => "S".to_owned(),
            Op::Print { .. } => "!".to_owned(),
            _ => String::new(),
        };
        if inside.is_empty() { head } else { format!("{head}({})", inside.join(" ")) }
    });
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_view_is_assigned_in_one_nest_unless_that_would_read_what_it_has_stored() {
    let outline_of = |statement: &str| {
        let text =
            format!("input grid: grid2<f64> = fill((9, 9), 1.0); input k: int = 2; {statement} output grid;");
        outline(&optimised(&text).run.body)
    };
    assert_eq!(outline_of("grid[.., k..] -= 2.0 * grid[.., k..];"), "L(L(S))");
    assert_eq!(outline_of("grid[k, ..] -= 2.0 * grid[1, ..];"), "L(S)");
    assert_eq!(outline_of("grid[k, k..] -= 2.0 * grid[1, k..];"), "L(S)");
    assert_eq!(outline_of("for j in 0..k { grid[j, ..j] -= grid[k, ..j]; }"), "L(L(S))");
    assert_eq!(outline_of("grid[k, 1..4] = 2.0 * grid[k, ..3];"), "Pw S");
    assert_eq!(outline_of("let v = flatten(grid); v[k..k + 9] -= v[..9]; grid[0, 0] = v[k];"), "Pw S S");
    let inside = "let (h, w) = shape(grid); grid[1..h - 1, 1..] = grid[2.., 1..] + grid[..h - 2, ..w - 1];";
    assert_eq!(outline_of(inside), "Pw");
    assert_eq!(outline_of("grid[1..k, 1..k] = grid[..k - 1, 1..k] + grid[2..k + 1, 1..k];"), "Pw L(L(S))");
}

#[test]
fn the_pass_of_a_trip_writes_its_borders() {
    let trip = |borders: &str| {
        let sweep = "u = stencil(u, 1, |i, j| u[i - 1, j] + u[i, j + 1]);";
        let text = format!("let u = fill((n, n), 1.0); for t in 0..n {{ {sweep} {borders} }} output u;");
        outline(&optimised(&text).run.body)
    };
    assert_eq!(
        trip("u[.., 0] = -u[.., 1]; u[0, ..] = u[n - 2, ..]; u[n - 1, 1..] = t; u[0, 0] = u[1, 1];"),
        "Pw L(Pw)"
    );
    assert_eq!(trip("for i in 1..n - 1 { u[i, 0] = u[i, 1]; u[i, n - 1] = 0.0; }"), "Pw L(Pw)");
    assert_eq!(trip("u[0, ..] = 2.0 * u[1, ..] - u[2, ..];"), "Pw L(Pw L(S))");
    assert_eq!(trip("for i in 0..n { u[i, 0] = 1.0; u[0, i] = 2.0; }"), "Pw L(Pw L(S S))");
    // With two columns, that cell lies in the second row.
    assert_eq!(trip("let v = flatten(u); v[3] = v[0]; u = reshape(v, (n, n));"), "Pw L(Pw S)");
}

#[test]
fn a_pass_that_is_the_same_on_every_trip_runs_once() {
    let outline_of = |body: &str| {
        let text = format!("input zs: [f64] = fill(9, 1.0); input k: int = 2; {body}");
        outline(&optimised(&text).run.body)
    };
    assert_eq!(outline_of("output parts = map(zs, |z| z / sum(zs));"), "(Pr) Pw");
    assert_eq!(outline_of("let s = 0.0; for t in 0..k { s = s * s + sum(zs); } output s;"), "(Pr) L");
    assert_eq!(outline_of("let s = 0.0; for t in 0..k { s += sum(zs * s); } output s;"), "L(Pr)");
}

#[test]
fn what_the_cells_of_a_line_share_is_worked_out_once() {
    let cells = |cell: &str| format!("output cells = tabulate(shape(g), |i, j| {cell});");
    assert_outline(&cells("g[i, j] / sum(g[i, ..])"), "Pw(Pr) Pw");
    assert_outline(&cells("sum(g[i, ..] * g[i, j])"), "Pw(Pr)");
}

#[test]
fn a_product_is_taken_out_of_loops_that_leave_its_operands_alone() {
    let has_pass = |nest: &str| {
        let program = optimised(&format!("let c = g * 2.0; {nest} output c;"));
        outline(&program.run.body).contains("L(Pw(Pr) L(")
    };
    let nest = |columns: &str, term: &str| {
        format!("for k in 0..n {{ for i in 0..n {{ for j in {columns} {{ c[i, j] += {term}; }} }} }}")
    };
    ["0..n", "0..i", "i + 1..n"]
        .iter()
        .for_each(|columns| assert!(has_pass(&nest(columns, "g[i, k] * g[j, k]")), "{columns}"));
    assert!(!has_pass(&nest("i..i + 3", "g[i, k] * g[j, k]")));
    assert!(!has_pass(&nest("0..n", "g[i, k] * c[j, k]")));
    assert!(!has_pass(&nest("0..n", "g[i, k] * g[i + j, k]")));
}

#[test]
fn short_arrays_become_scalars_and_short_rows_columns() {
    let orbit = "let s = [x, 1.0]; for t in 0..n { s += [s[1], -s[0]] / sum(s * s); } s[0]";
    assert_outline(&format!("output ends = map(xs, |x| {{ {orbit} }});"), "Pw(L)");
    assert_outline(&format!("let x = xs[0]; output end = {{ {orbit} }};"), "L");
    let rows = "let v = map(xs, |x| [x, 1.0, -x]); for t in 0..n { v = map(v, |w| w / sum(w)); }";
    assert_outline(&format!("{rows} output first = map(v, |w| w[0]);"), "Pwww L(Pwww) Pw");
    assert_outline(
        "let s = [0.0, 1.0]; for t in 0..n { s = map(s, |y| sum(xs * y)); } output s;",
        "L(Pw(Pr))",
    );
}

#[test]
fn rows_of_one_length_are_made_as_a_grid() {
    let rows = |width| format!("output rows = tabulate(n, |i| tabulate({width}, |j| 1.0 * i * j));");
    assert_outline(&rows("n"), "Ps Pw");
    assert_outline(&rows("i"), "Psa(P)");
}

#[test]
fn a_loop_that_fills_a_new_array_is_a_map() {
    let filled = |trip| format!("let zs = fill(n, 0.0); for i in 0..n {{ {trip} }} output total = sum(zs);");
    assert_outline(&filled("for j in 0..n { if j != i { zs[i] += g[i, j]; } }"), "Pr(L)");
    assert_outline(&filled("zs[i] = zs[n - 1 - i] + 1.0;"), "Pw L(S) Pr");
}

fn initial(sink: &SinkKind) -> &'static str {
    match sink {
        SinkKind::Write => "w",
        SinkKind::Reduce(_) => "r",
        SinkKind::Scan(_) => "s",
        SinkKind::Append(_) => "a",
    }
}

#[track_caller]
fn assert_outline(statements: &str, expected: &str) {
    let program = optimised(statements);
    assert_eq!(outline(&program.run.body), expected, "{program}");
}

/// How many checks run once per point of some pass.
fn checks_in_passes(statements: &str) -> usize {
    let mut checks = 0;
    for pass in optimised(statements).run.body.stmts.iter().filter(|stmt| matches!(stmt.op, Op::Pass(_))) {
        pass.walk(&mut |stmt| checks += usize::from(stmt.op.is_check()));
    }
    checks
}

#[test]
fn a_chain_of_maps_and_its_reductions_are_one_pass() {
    assert_outline("let zs = 3.0 * xs + 1.0; output a = sum(zs); output b = maximum(zs);", "Prr");
}

#[test]
fn an_intermediate_that_is_needed_is_still_written() {
    assert_outline("output zs = 2.0 * xs; output total = sum(zs);", "Pwr");
}

#[test]
fn sizes_that_are_checked_later_count_as_equal() {
    assert_outline("let a = 2.0 * xs; let b = 3.0 * ys; output c = a + b;", "Pw");
    assert_outline("output a = 2.0 * xs; output b = 3.0 * ys;", "Pw Pw");
}

#[test]
fn a_grid_fuses_with_its_flattening() {
    assert_outline("output a = sum(imap(flatten(2.0 * g), |k, x| k * x));", "Pr");
}

#[test]
fn a_sparse_product_has_no_inner_arrays() {
    assert_outline("output q = spmv(A, xs);", "Pw(Pr)");
}

#[test]
fn a_trip_of_conjugate_gradients_is_three_passes() {
    let solver = "let (x, r, p, rr) = (ys, xs, xs, 1.0);
        while rr > 1e-9 {
            let q = spmv(A, p);
            let alpha = rr / dot(p, q);
            x += alpha * p;
            r -= alpha * q;
            let next = dot(r, r);
            p = r + (next / rr) * p;
            rr = next;
        }
        output x;";
    assert_outline(solver, "L(Pwr(Pr) Pwr Pww)");
}

#[test]
fn the_loops_of_the_library_solvers_fuse() {
    for (call, trip) in [
        ("cg(A, xs, 1e-9, n)", "L(Pwr(Pr) (Pwrr Pww))"),
        ("pcg(A, xs, |r| r / ys, 1e-9, n)", "L(Pwr(Pr) (Pwwrr Pww))"),
        ("bicgstab(A, xs, 1e-9, n)", "L(Pwr(Pr) (Pw Pwr(Pr) Pwwrr Pw))"),
        ("gmres(A, xs, 30, 1e-9, n)", "L(Prr L(S Pwrr))"),
    ] {
        let found = outline(&optimised(&format!("use solvers; output x = {call}.x;")).run.body);
        assert!(found.contains(trip), "{call}: {found}");
    }
}

#[test]
fn what_follows_a_filter_runs_inside_it() {
    assert_outline("output a = sum(filter(xs, |x| x > 0.0));", "Pr");
    assert_outline("output a = len(filter(xs, |x| x > 0.0));", "Pr");
    assert_outline("output a = 2.0 * filter(xs, |x| x > 0.0);", "Pa");
    assert_outline("output a = sum(ys[0] * map(filter(xs, |x| x > 0.0), |x| x * ys[n]));", "Pr");
    assert_outline("output rows = poisson3d(n).rows;", "Psa(Pr)");
}

#[test]
fn positions_in_a_filtered_array_need_the_array() {
    assert_outline("output a = sum(imap(filter(xs, |x| x > 0.0), |i, x| i * x));", "Pa Pr");
    assert_outline("let kept = filter(xs, |x| x > 0.0); output a = kept / len(kept);", "Pa Pw");
}

#[test]
fn reading_neighbours_keeps_passes_apart_unless_they_are_cheap() {
    let slopes = |z: &str| format!("let zs = {z}; output a = stencil(zs, 1, |i| zs[i + 1] - zs[i - 1]);");
    assert_outline(&slopes("2.0 * xs"), "Pw");
    assert_outline(&slopes("sin(xs)"), "Pw Pw");
    assert_outline(
        "let f = fill((n, n), 1.0) * n; output a = stencil(f, 1, |i, j| f[i - 1, j] - f[i, j + 1]);",
        "Pw",
    );
    // The cell after the last of a row is in another.
    let flat = "let f = flatten(imap(g, |i, j, x| x * j)); output a = tabulate((n - 1, n), |i, j| f[i * n + j + 1]);";
    assert_outline(flat, "Pw Pw");
}

#[test]
fn sums_down_columns_stay_apart_from_sums_along_rows() {
    let both = |other: &str| format!("output a = gemv(g, xs); output b = gemv({other}, ys);");
    assert_outline(&both("g"), "Pww(Prr)");
    assert!(!outline(&optimised(&both("transpose(g)")).run.body).contains("Pww"));
}

#[test]
fn a_reduction_must_finish_before_it_is_used() {
    assert_outline("output a = xs / sum(xs);", "Pr Pw");
}

#[test]
fn a_pass_stays_behind_a_check_on_an_earlier_result() {
    assert_outline("assert(sum(xs) > 0.0, \"no mass\"); output a = 2.0 * xs;", "Pr Pw");
}

#[test]
fn prints_keep_their_order() {
    let twice = "let show = |x| { print(\"x\", x); x }; output a = map(map(xs, show), show);";
    assert_outline(twice, "Pw(!) Pw(!)");
}

#[test]
fn a_reader_stays_in_front_of_an_update_in_place() {
    let program = "let a = 2.0 * ys; output before = xs[0] + sum(a); output b = sum(xs);
        xs[0] = 5.0; output after = sum(xs);";
    assert_outline(program, "Pr Pr S Pr");
}

#[test]
fn a_grid_that_a_loop_updates_by_its_own_lines_has_those_copied() {
    let updated = |term| {
        format!("let h = g; for k in 0..n {{ h = tabulate((n, n), |i, j| min(h[i, j], {term})); }} output h;")
    };
    assert_outline(&updated("h[i, k] + h[k, j]"), "L(Pw Pw Pw)");
    assert_outline(&updated("h[i, k] + h[j, i]"), "L(Pw)");
}

#[test]
fn a_row_takes_a_multiple_of_another_without_a_temporary() {
    let eliminated = "let h = fill((n, n), 2.0);
        for k in 0..n - 1 { for i in k + 1..n { h[i, k + 1..] -= h[i, k] * h[k, k + 1..]; } } output h;";
    assert_outline(eliminated, "Pw L(L(L(S)))");
}

#[test]
fn passes_that_are_dealt_out_differently_stay_apart() {
    assert_outline("output a = farm(xs, sqrt); output b = 2.0 * xs;", "Pw Pw");
    assert_outline("@on(cpu) let a = 2.0 * xs; @on(opencl) let b = sum(a); output b;", "Pw Pr");
}

#[test]
fn only_asserts_and_prints_keep_unused_work() {
    assert_outline("let unused = map(xs, |x| ys[to_int(x)]); output n;", "");
    assert_outline("let unused = map(xs, |x| { assert(x > 0.0, \"negative\"); x }); output n;", "P");
}

#[test]
fn views_are_not_copied_by_a_loop_that_swaps_them() {
    assert_outline("let (a, b) = (xs, ys); for k in 0..n { (a, b) = (b, a); } output a;", "L");
}

#[test]
fn a_row_is_copied_out_before_its_array_is_updated() {
    let swap = "(g[0, ..], g[1, ..]) = (g[1, ..], g[0, ..]); output g;";
    assert_outline(swap, "Pw L(S) S");
}

#[test]
fn reads_that_are_known_to_be_in_range_are_not_checked() {
    assert_eq!(checks_in_passes("output a = stencil(g, 2, |i, j| g[i - 2, j] + g[i, j + 2]);"), 0);
    assert_eq!(checks_in_passes("output a = imap(xs, |i, x| xs[(i + 1) % len(xs)]);"), 0);
    assert_eq!(checks_in_passes("output a = tabulate(n, |i| xs[i + 3] + i / (n - 4));"), 0);
}

#[test]
fn reads_that_might_be_out_of_range_are_checked() {
    assert_eq!(checks_in_passes("output a = stencil(g, 1, |i, j| g[i, j + 2]);"), 1);
    assert_eq!(checks_in_passes("output a = tabulate(n, |i| if i % 2 == 0 { xs[i] } else { 0.0 });"), 1);
    let may_wrap =
        "output a = map(xs, |x| { let k = to_int(x); if k >= 0 && k + 1 < len(ys) { ys[k] } else { x } });";
    assert_eq!(checks_in_passes(may_wrap), 2);
}

#[test]
fn a_missing_input_is_named() {
    assert_eq!(lowered("input seed: int;").unwrap_err().message, "the input `seed` has no value");
}

#[test]
fn inlining_has_a_limit() {
    let doubling = (1..40).map(|k| format!("skeleton f{k}(x: int) -> int {{ f{0}(f{0}(x)) }}", k - 1));
    let program =
        format!("skeleton f0(x: int) -> int {{ x }} {} output a = f39(n);", doubling.collect::<String>());
    assert!(lowered(&program).unwrap_err().message.contains("more than 1000000 expressions"));
}

#[test]
fn a_product_takes_in_element_wise_work_but_no_other_loop() {
    assert_outline("output total = sum(2.0 * gemm(g, g));", "Pr(Pr)");
    assert_outline("output a = gemm(g, g) + imap(g, |i, j, _| sum(g[..i, j]));", "Pw(Pr) Pw(Pr)");
}

#[test]
fn a_grid_that_is_only_reduced_along_an_axis_is_not_stored() {
    let outline_of = |expression: &str| {
        outline(
            &optimised(&format!("input a: grid2<f64> = fill((9, 9), 1.0); output s = {expression};"))
                .run
                .body,
        )
    };
    assert_eq!(outline_of("sum_along(a * a, 1)"), "Pw(Pr)");
    // The two passes of a tall grid, or else one.
    assert_eq!(outline_of("sum_along(a * a, 0)"), "(Pw(Pr) Pw(Pr) Pw(Pr))");
}

#[test]
fn a_trip_with_a_point_source_is_one_pass_unless_that_reads_another_element() {
    let outline_of = |statement: &str| {
        let text = format!(
            "input u: [f64] = fill(99, 1.0); input source: [f64] = fill(9, 1.0);
             for t in 0..len(source) {{ u = 0.5 * u; {statement} }} output u;"
        );
        outline(&optimised(&text).run.body)
    };
    assert_eq!(outline_of("u[7] += source[t]; u[0] = 0.0;"), "L(Pw)");
    assert_eq!(outline_of("u[7] = u[8];"), "L(Pw S)");
}

#[test]
fn a_loop_that_pastes_rows_stores_their_elements() {
    let text = "input a: grid2<f64> = fill((9, 9), 1.0); for i in 0..shape(a).0 { a[i, ..] = scan(a[i, ..], 0.0, add); } output a;";
    assert_eq!(outline(&optimised(text).run.body), "L(Ps L(S))");
}
