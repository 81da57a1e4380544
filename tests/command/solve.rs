//! `spp solve` on a user's files.

use super::{Ended, Project, assert_fails, fs, json};

const PAIR: &str = "2 2 4\n1 1 2\n1 2 -1\n2 1 -1\n2 2 2\n";
const SADDLE: &str = "2 2 3\n1 1 1\n2 2 -1\n1 2 0\n";
const ROTATION: &str = "2 2 2\n1 2 1\n2 1 -1\n";

/// A folder with `A.mtx` and `b.mtx`.
fn system(entries: &str, b: &[f64]) -> Project {
    let project = Project::new("");
    project.write("A.mtx", &format!("%%MatrixMarket matrix coordinate real general\n{entries}"));
    project.write("b.mtx", &column(b));
    project
}

fn column(values: &[f64]) -> String {
    let lines: String = values.iter().map(|value| format!("{value:?}\n")).collect();
    format!("%%MatrixMarket matrix array real general\n{} 1\n{lines}", values.len())
}

fn solve(project: &Project, options: &str) -> Ended {
    project.spp(format!("solve A.mtx --rhs b.mtx --json --place cpu:2 {options}").trim_end())
}

#[track_caller]
fn assert_solution(ended: &Ended, expected: &[f64]) {
    let result = ended.json().unwrap();
    let x = result["outputs"]["x"].as_array().unwrap();
    assert_eq!(x.len(), expected.len());
    assert!(
        x.iter().zip(expected).all(|(got, want)| (got.as_f64().unwrap() - want).abs() < 1e-7),
        "{ended:?}"
    );
}

#[track_caller]
fn assert_gives_up(ended: &Ended, reasons: &[&str]) {
    assert_eq!(ended.status, Some(1), "{ended:?}");
    assert!(ended.out.contains("\"converged\":false"), "{ended:?}");
    assert!(reasons.iter().all(|reason| ended.err.matches(reason).count() == 1), "{ended:?}");
}

#[test]
fn large_rows_do_not_hide_the_others() {
    let penalties = system("3 3 5\n1 1 1e50\n2 1 -1\n2 2 2\n2 3 -1\n3 3 1e50\n", &[1e50, 0.0, 2e50]);
    let symmetric = "3 3 7\n1 1 3e30\n1 2 -1\n2 1 -1\n2 2 2\n2 3 -1\n3 2 -1\n3 3 7e30\n";
    for method in ["gmres", "bicgstab", "gmres --precondition none"] {
        assert_solution(&solve(&penalties, &format!("--method {method}")), &[1.0, 1.5, 2.0]);
    }
    assert_solution(&solve(&system(symmetric, &[3e30, 0.0, 14e30]), "--method cg"), &[1.0, 1.5, 2.0]);
}

#[test]
fn the_size_of_a_system_does_not_matter() {
    for size in [1e200, 1e-200] {
        let entries = format!("2 2 4\n1 1 {0:e}\n1 2 {1:e}\n2 1 {1:e}\n2 2 {0:e}\n", 2.0 * size, -size);
        for method in ["cg", "pipelined-cg", "bicgstab", "gmres"] {
            let ended = solve(
                &system(&entries, &[3.0 * size, 0.0]),
                &format!("--method {method} --precondition none"),
            );
            assert_solution(&ended, &[2.0, 1.0]);
        }
    }
}

#[test]
fn an_entry_that_is_not_finite_is_named() {
    let ended = solve(&system(&PAIR.replace("2 1 -1", "2 1 nan"), &[1.0, 0.0]), "");
    assert_fails(&ended, 1, "entry of the matrix: 2 1 ");
    assert_fails(&solve(&system(PAIR, &[1.0, f64::INFINITY]), ""), 1, "entry of the right-hand side: 2 ");
}

#[test]
fn every_method_and_preconditioner_solves_a_small_system() {
    let project = system(PAIR, &[1.0, 0.0]);
    for (method, preconditioner) in
        [("cg", "chebyshev"), ("pipelined-cg", "jacobi"), ("bicgstab", "auto"), ("gmres", "none")]
    {
        let ended = solve(&project, &format!("--method {method} --precondition {preconditioner}"));
        assert_solution(&ended, &[2.0 / 3.0, 1.0 / 3.0]);
    }
}

#[test]
fn factors_without_fill_solve_in_one_iteration() {
    let pair = system(PAIR, &[1.0, 0.0]);
    let triangle = system("2 2 3\n1 1 1\n2 1 1\n2 2 1\n", &[1.0, 0.0]);
    for (project, options, x) in [
        (&pair, "--method cg --precondition ic0", [2.0 / 3.0, 1.0 / 3.0]),
        (&pair, "--method bicgstab --precondition ilu0", [2.0 / 3.0, 1.0 / 3.0]),
        (&triangle, "--method gmres --precondition ssor", [1.0, -1.0]),
    ] {
        let ended = solve(project, options);
        assert_solution(&ended, &x);
        assert_eq!(ended.json().unwrap()["outputs"]["iterations"], 1, "{options}");
    }
    // Over-relaxed, SSOR is no longer the triangle itself.
    let relaxed = solve(&triangle, "--method gmres --precondition ssor --omega 1.5");
    assert_eq!(relaxed.json().unwrap()["outputs"]["iterations"], 2);
}

#[test]
fn a_pivot_that_fails_is_shifted_or_named() {
    let on_reference = |entries, kind| {
        system(entries, &[]).spp(&format!("solve A.mtx --json --place reference --precondition {kind}"))
    };
    let ones = "2 2 4\n1 1 1\n1 2 1\n2 1 1\n2 2 1\n";
    assert_fails(&on_reference(ones, "ilu0"), 1, "counting from 1, the pivot is zero or not finite in row 2");
    assert!(on_reference(ones, "ic0").err.contains("the diagonal times 1.001"));
    assert_fails(&on_reference(SADDLE, "ic0"), 1, "the diagonal is not positive in row 2");
    assert_fails(&on_reference(ROTATION, "ssor"), 1, "the diagonal is zero in row 1");
    let indefinite = "2 2 4\n1 1 1\n1 2 9\n2 1 9\n2 2 1\n";
    assert_fails(&on_reference(indefinite, "ic0"), 1, "from 0, the pivot is not a positive number in row 1");
}

#[test]
fn the_default_method_suits_the_matrix() {
    let indefinite = "2 2 4\n1 1 1\n1 2 2\n2 1 2\n2 2 1\n";
    for (entries, x, says) in [
        (PAIR, [2.0 / 3.0, 1.0 / 3.0], "method: CG"),
        ("2 2 4\n1 1 -2\n1 2 1\n2 1 1\n2 2 -2\n", [-2.0 / 3.0, -1.0 / 3.0], "negative definite"),
        ("2 2 3\n1 1 1\n2 1 1\n2 2 1\n", [1.0, -1.0], "method: CG"),
        ("2 2 4\n1 1 2\n1 2 -1\n2 1 -9\n2 2 18\n", [2.0 / 3.0, 1.0 / 3.0], "once its rows are scaled"),
        (indefinite, [-1.0 / 3.0, 2.0 / 3.0], "method: MINRES"),
    ] {
        let ended = solve(&system(entries, &[1.0, 0.0]), "");
        assert_solution(&ended, &x);
        assert!(ended.err.contains(says), "{ended:?}");
    }
    let skew = system("3 3 5\n1 2 1\n2 1 -1\n2 3 1\n3 1 5\n3 3 1e-9\n", &[2.0, 2.0, 5.0 + 3e-9]);
    assert_solution(&solve(&skew, ""), &[1.0, 2.0, 3.0]);
    let named = solve(&system(indefinite, &[1.0, 0.0]), "--precondition jacobi");
    assert!(named.err.contains("method: CG") && named.err.contains("method: GMRES"), "{named:?}");
}

/// The second difference, whose first and last rows sum to zero if the ends are `free`.
fn rod(n: usize, free: bool) -> String {
    let diagonal = (1..=n).map(|i| format!("{i} {i} {}\n", if free && (i == 1 || i == n) { 1 } else { 2 }));
    let others = (1..n).map(|i| format!("{i} {0} -1\n{0} {i} -1\n", i + 1));
    format!("{n} {n} {}\n{}", 3 * n - 2, diagonal.chain(others).collect::<String>())
}

#[test]
fn a_slow_method_is_left_for_a_faster_one() {
    for (n, method) in [(300, "a sparse factorisation"), (200_000, "multigrid")] {
        let ended = system(&rod(n, false), &[]).spp("solve A.mtx --place cpu:2 --limit 200");
        assert!(ended.out.contains("converged = true") && ended.err.contains(method), "{ended:?}");
    }
}

#[test]
fn a_singular_system_is_solved_if_it_has_a_solution_and_else_is_named() {
    let mut b = [0.0; 50];
    (b[0], b[49]) = (1.0, -1.0);
    let ended = solve(&system(&rod(50, true), &b), "").json().unwrap();
    let x = |k: usize| ended["outputs"]["x"][k].as_f64().unwrap();
    assert!((x(0) - x(49) - 49.0).abs() < 1e-6, "{ended}");
    b[49] = 0.0;
    for method in ["auto", "cg", "minres", "gmres", "direct"] {
        assert_gives_up(
            &solve(&system(&rod(50, true), &b), &format!("--method {method}")),
            &["looks singular"],
        );
    }
}

#[test]
fn a_singular_system_that_no_krylov_space_solves_goes_to_lsqr() {
    let shift = "2 2 1\n1 2 2\n";
    assert_solution(&solve(&system(shift, &[1.0, 0.0]), ""), &[0.0, 0.5]);
    assert_gives_up(&solve(&system(shift, &[1.0, 1.0]), ""), &["looks singular"]);
}

#[test]
fn a_matrix_that_is_not_square_is_fitted() {
    let line = system("3 2 5\n1 1 1\n2 1 1\n3 1 1\n2 2 1\n3 2 2\n", &[0.0, 2.0, 1.0]);
    assert_solution(&solve(&line, ""), &[0.5, 0.5]);
    assert_fails(&solve(&line, "--method cg"), 1, "of the matrix: 3 2");
    assert_fails(&solve(&line, "--method lsqr --precondition ic0"), 2, "takes no preconditioner");
}

#[test]
fn each_column_of_a_right_hand_side_is_solved_whatever_its_size() {
    let project = system(PAIR, &[]);
    project.write("b.mtx", "%%MatrixMarket matrix array real general\n2 3\n3e100\n0\n0\n0\n0\n3e-100\n");
    for options in ["", "--method gmres --precondition ilu0"] {
        let result = solve(&project, options).json().unwrap();
        for (row, wanted) in [[2e100, 0.0, 1e-100], [1e100, 0.0, 2e-100]].into_iter().enumerate() {
            let found = |side: usize| result["outputs"]["x"][row][side].as_f64().unwrap();
            assert!((0..3).all(|side| (found(side) - wanted[side]).abs() <= 1e-7 * wanted[side]), "{result}");
        }
    }
}

#[test]
fn a_saved_solution_is_a_guess_that_needs_no_iteration() {
    let project = system("1 1 1\n1 1 2\n", &[6.0]);
    assert_eq!(solve(&project, "--method cg -o x.mtx").json().unwrap()["outputs"]["iterations"], 1);
    assert!(fs::read_to_string(project.0.path().join("x.mtx")).unwrap().ends_with("1 1\n3.0\n"));
    let again = solve(&project, "--method cg --guess x.mtx").json().unwrap();
    assert_eq!((&again["outputs"]["iterations"], &again["outputs"]["x"]), (&json!(0), &json!([3.0])));
}

#[test]
fn without_a_right_hand_side_the_solution_is_ones_and_progress_is_shown() {
    let entries: String = (1..=30).map(|row| format!("{row} {row} {}\n", row * row)).collect();
    let project = system(&format!("30 30 30\n{entries}"), &[]);
    let ended = project.spp("solve A.mtx --precondition none --tol 1e-13 --json --place reference");
    assert_solution(&ended, &[1.0; 30]);
    assert!(ended.err.contains("A times ones") && ended.err.contains("residual: 20 "), "{ended:?}");
}

#[test]
fn a_failure_to_converge_has_status_1_and_a_reason() {
    let saddle = system(SADDLE, &[1.0, 1.0]);
    assert_gives_up(&solve(&saddle, "--method cg"), &["not positive definite", "--method gmres"]);
    let nilpotent = system("2 2 1\n1 2 1\n", &[1.0, 0.0]);
    assert_gives_up(&solve(&nilpotent, "--method bicgstab"), &["broke down", "try another --method"]);
    let shift = system("3 3 3\n2 1 1\n3 2 1\n1 3 1\n", &[1.0, 0.0, 0.0]);
    assert_gives_up(&solve(&shift, "--method gmres --limit 2"), &["reached the limit", "is 1.00e0"]);
    assert_gives_up(&solve(&shift, "--method gmres --restart 2"), &["stopped falling", "At iteration 2,"]);
    let nearly_singular = system("2 2 4\n1 1 1\n1 2 1\n2 1 1\n2 2 1.0000000000003\n", &[0.1, 0.7]);
    assert_gives_up(&solve(&nearly_singular, "--method cg"), &["raise --tol"]);
}

#[test]
fn jacobi_names_the_row_with_a_zero_diagonal_on_every_placement() {
    let project = system("3 3 2\n1 1 2\n3 3 4\n", &[]);
    let ranks = cfg!(feature = "mpi").then_some("2xcpu:1");
    for place in ["reference", "cpu:3", "opencl"].into_iter().chain(ranks) {
        let ended = project.spp(&format!("solve A.mtx --method cg --precondition jacobi --place {place}"));
        assert_fails(&ended, 1, "the diagonal is zero in row 2");
    }
}

#[test]
fn wrong_sizes_files_and_options_are_refused() {
    let project = system(PAIR, &[1.0, 2.0, 3.0]);
    assert_fails(&solve(&project, ""), 1, "the guess: 3 2");
    assert_fails(&solve(&project, "--guess absent.npy"), 1, "absent.npy");
    assert_fails(&solve(&project, "-o absent/x.mtx"), 1, "absent/x.mtx");
    for option in ["--tol=-1", "--tol=nan", "--limit=-1", "--restart=0", "--omega=2", "--method=lu"] {
        assert_fails(&solve(&project, option), 2, "invalid value");
    }
}

#[cfg(feature = "mpi")]
#[test]
fn more_ranks_than_rows_give_one_answer() {
    let ended = system(PAIR, &[1.0, 0.0]).spp("solve A.mtx --rhs b.mtx --json --place 5xcpu:1");
    assert_solution(&ended, &[2.0 / 3.0, 1.0 / 3.0]);
    assert_eq!(ended.err.matches("method: CG").count(), 1);
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_report_a_missing_file_or_folder_once_and_before_solving() {
    let project = system(PAIR, &[1.0, 0.0]);
    for (option, path) in [("--rhs", "absent.mtx"), ("-o", "absent/x.mtx")] {
        let ended = project.spp(&format!("solve A.mtx {option} {path} --place 3xcpu:1"));
        assert_fails(&ended, 1, path);
        assert!(!ended.err.contains("method:"), "{ended:?}");
    }
}
