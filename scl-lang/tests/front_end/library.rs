//! The prelude and `linalg`.

use crate::{gives, request, run};

#[test]
fn the_prelude_rearranges() {
    gives(
        "",
        "(rotate(iota(3), -1), rotate(iota(3), INT_MAX), rotate(iota(0), 5))",
        "([2, 0, 1], [1, 2, 0], [])",
    );
    gives("", "(split(iota(5), 3), split(iota(1), 2))", "([[0, 1], [2, 3], [4]], [[0], []])");
    gives("", "flatten(transpose(reshape(iota(6), (2, 3))))", "[0, 3, 1, 4, 2, 5]");
}

#[test]
fn argmin_and_argmax_give_the_first_extreme_or_nan() {
    gives("", "(argmin([2, 1, 1]), argmax([INT_MIN, INT_MIN]), argmax([1.0, 0.0 / 0.0, INF]))", "(1, 0, 1)");
}

#[test]
fn propagate_reaches_a_fixed_point() {
    let graph =
        "use linalg; let G = from_triplets(4, 4, [(0, 1, 5.0), (0, 2, 1.0), (2, 1, 1.0), (1, 0, 1.0)]);";
    gives(
        graph,
        "propagate(G.rows, [0.0, INF, INF, 9.0], [0], |d, e| d + e.val, min)",
        "[0.0, 2.0, 1.0, 9.0]",
    );
    let by_tuples = "propagate(G.rows, [(0, 0), (9, 0), (9, 0), (9, 0)], [0], |v, e| v + (1, 2),
        |a, b| if b.0 < a.0 || b.0 == a.0 && b.1 < a.1 { b } else { a })";
    gives(graph, by_tuples, "[(0, 0), (1, 2), (1, 2), (9, 0)]");
    gives(
        graph,
        "map(propagate(G.rows, fill(4, 0.0), [0], |d, e| 0.0 / 0.0, min), is_finite)",
        "[false, false, false, true]",
    );
}

const ENTRIES: &str =
    "use linalg; skeleton entries(A: sparse) { map(A.rows, |row| map(row, |e| (e.col, e.val))) }";

#[test]
fn sparse_matrices_have_sorted_rows_without_duplicates() {
    let built = "let A = from_triplets(2, 3, [(0, 2, 1), (0, 0, 2), (0, 2, 4)]);";
    gives(ENTRIES, &format!("{built} (entries(A), diagonal(A))"), "([[(0, 2.0), (2, 5.0)], []], [2.0, 0.0])");
    gives(ENTRIES, &format!("{built} entries(sparse_transpose(A))"), "[[(0, 2.0)], [], [(0, 5.0)]]");
}

#[test]
fn poisson_matrices_link_each_point_to_its_neighbours() {
    gives(ENTRIES, "entries(poisson2d(2))[1]", "[(0, -1.0), (1, 4.0), (3, -1.0)]");
    gives(ENTRIES, "map(poisson3d(3).rows[13], |e| e.col)", "[4, 10, 12, 13, 14, 16, 22]");
    gives(ENTRIES, "(sum(spmv(poisson3d(3), fill(27, 1))), entries(poisson3d(1)))", "(54.0, [[(0, 6.0)]])");
}

#[test]
fn dense_products() {
    let matrix = "use linalg; let M = reshape(iota(6), (2, 3));";
    gives(
        matrix,
        "(gemv(M, [1, 0, 2]), flatten(gemm(M, transpose(M))))",
        "([4.0, 13.0], [5.0, 14.0, 14.0, 50.0])",
    );
    gives(matrix, "(norm([3, 4]), axpy(2, [1], [5]))", "(5.0, [7.0])");
}

#[test]
fn a_fault_in_the_library_names_the_users_line_too() {
    let message = run(&request("use linalg;\noutput A = from_triplets(1, 1, [(0, 1, 1.0)]);"));
    for part in ["column is outside the matrix", "main.scl:2:12", "linalg.scl:"] {
        assert!(message.contains(part), "{message}");
    }
}
