//! Random time loops over tall grids, whose statements keep near their own rows, so that they run as chains of tiles.

use fastrand::Rng;

const LOOPS: usize = 3;

/// `A`, `B` and `C` stand for any of the grids, and `K` for a small number. `x` has an element for each row.
const SHAPES: &[&str] = &[
    "A[K.., ..] = (A[K.., ..] + B[..n - K, ..] + t) & 255;",
    "A[..n - K, 1..] = (B[K.., ..m - 1] - C[..n - K, 1..]) & 255;",
    "A[1..n - 1, 1..m - 1] = (A[..n - 2, 1..m - 1] + A[2.., 2..]) & 255;",
    "A[0, ..] = t;",
    "A[n - 1, ..] = B[n - 2, ..];",
    "A[.., K] = B[.., m - 1];",
    "A[n / 2, ..] += 1;",
    "A = stencil(B, 2, |i, j| (B[i - 2, j + 1] + 3 * C[i + 1, j - 2]) & 255);",
    "A = tabulate((n, m), |i, j| (B[max(i - K, 0), j] + x[i] + table[j]) & 255);",
    "A = (A + B * t) & 255;",
    "(a, b, c) = (b, c, a);",
    "let old = A; A[1.., ..] += 1; B[..n - 1, ..] = (old[1.., ..] + B[..n - 1, ..]) & 255;",
    "x = tabulate(n, |i| (x[i] + sum(A[i, ..])) & 255);",
    "for i in 1..n - 1 { for j in 0..m { A[i, j] = (A[i, j] + x[i - 1] + x[i + 1]) & 255; } }",
    "for i in K..n { x[i] = (x[i] + A[i - K, 2]) & 255; }",
    "let s = 2.0 * source[t + K]; A = map(A, B, |a, b| (a + to_int(s * b)) & 255);",
    "let s = source[t]; A[K, ..] = map(B[K, ..], |b| to_int(s + b) & 255);",
    "A = (B + t) & 255; A[n / 3, K] += t; A[0, 1] = K;",
    "x = rotate(x, 1); x[n / 2 + K] = 2 * x[n / 2 + K] - t; x[n - 1] = t;",
    "if t == 3 { x[7] += sum(A) & 7; }",
];

pub fn program(seed: i64) -> String {
    let mut rng = Rng::with_seed(seed as u64);
    let mut text = format!("input n: int = {};\ninput m: int = {};\n", rng.usize(250..300), rng.usize(5..9));
    for (k, name) in ["a", "b", "c"].iter().enumerate() {
        text += &format!("let {name} = tabulate((n, m), |i, j| to_int(255.0 * random({k}, i * m + j)));\n");
    }
    text += "let (x, table) = (iota(n), iota(m));\nlet source = tabulate(20, |t| 0.5 * t);\n";
    for _ in 0..LOOPS {
        text += &format!("for t in 0..{} {{\n", rng.usize(5..14));
        for _ in 0..rng.usize(2..6) {
            let mut line = SHAPES[rng.usize(..SHAPES.len())].replace('K', &rng.usize(..3).to_string());
            for stand_in in ['A', 'B', 'C'] {
                line = line.replace(stand_in, &"abc"[rng.usize(..3)..][..1]);
            }
            text += &format!("    {line}\n");
        }
        text += "}\n";
    }
    text + "output grids = map([a, b, c], |g| tabulate(n, |i| sum(imap(g[i, ..], |j, v| v * (j + 1)))));\noutput x;\n"
}
