//! Random programs of assignments to views and of loop nests, on grids that are large enough for every rewrite. Their floats
//! are small whole numbers, so no order of evaluation changes a result.

use fastrand::Rng;

const STATEMENTS: usize = 7;
/// The first statements of this many programs go through all shapes.
pub const SEEDS: usize = SHAPES.len().div_ceil(3);

const ITEMS: &str = "use linalg;
const STEPS = [2, -1, 3, -2];
skeleton turned<T>(xs: [T], by: T) -> [T] { let one: T = 1; xs[range(len(xs) - 1, -1, -1)] * by + one }";

/// `A`, `B` and `C` stand for any of the grids, `X` for either array, `K` for a small number and `F` for a function.
const SHAPES: &[&str] = &[
    "A[K.., ..] += B[..n - K, ..] - C[K.., ..];",
    "A[.., K..] -= B[.., ..m - K] - A[.., K..];",
    "A[1..n - 1, 1..m - 1] = B[..n - 2, 2..] + C[1..n - 1, 1..m - 1];",
    "A[K, ..] = A[K + 1, ..] - B[0, ..] + 1.0;",
    "A[.., K] += B[.., K + 2] - X;",
    "A[..0, K..] = B[..0, K..] + 1.0;",
    "X[K..] = X[..n - K] + 1.0;",
    "X[..n - K] += imap(X[K..], |i, v| v - i % 3);",
    "A[.., ..] = imap(B, |i, j, v| v + (i - j) % 4);",
    "for i in 1..n { A[i, ..] -= B[i - K % 2, ..]; }",
    "for j in K + 1..m { A[.., j] += B[.., K] + dot(C[.., j], X) % 5.0; }",
    "for i in 0..n { A[(i * i) % 5, ..] += map(B[i, ..], |v| v % 3.0); }",
    "let d = map(B, |v| v % 3.0); for i in 0..n { for k in 0..n { for j in 0..m { A[i, j] += d[k, j] * ((i + k) % 2); } } }",
    "for j in 0..m { for i in 1..n { A[i, j] = (A[i - 1, j] + B[i, j]) % 7.0; } }",
    "for j in 1..m { A[0, j] = 0.0; for i in 1..n { A[i, j] = B[i - 1, j - K % 2] - A[i, j]; } }",
    "for i in 0..n { X[i] = 0.0; for j in 1..m { A[i, j] = min(A[i, j - 1], B[i, j]) + 1.0; } }",
    "for i in 0..n { for j in 0..m { if B[i, j] > 2.0 { A[i, j] = floor(3.0 * F(C[i, j] % 4.0 / 5.0 + 0.1) + 0.123); } } }",
    "for i in 0..n * m { let r = random(K, i); if r < 0.7 { X[to_int(F(r + 0.1) ** 2.5) % n] += 1.0; } }",
    "X = tabulate(n, |i| { let y = X[i]; for k in 0..m { y = abs(y - k % 5); } y });",
    "for i in 0..n { for j in K..m { X[i] -= A[i, j] % 3.0; } }",
    "X = tabulate(n, |i| { let (s, t) = (X[i], 1.0); for j in 0..i % m { s -= A[i, j]; t = B[i, j] + t; } (s + t) % 7.0 });",
    "X = map(X, |v| (v + sum(X)) % 11.0);",
    "X = tabulate(n, |i| rotate(X, i * K)[2] + sum(A[i, ..16] * B[K, ..16]) % 7.0);",
    "A = imap(A, |i, j, v| v + sum(B[i % 9..i % 9 + 3, j % 9..j % 9 + 8] * C[..3, ..8]) % 5.0);",
    "A = map(B, |v| floor(5.0 * F(abs(v) % 4.0 / 5.0 + 0.1) + 0.123));",
    "for t in 0..K { X = map(gemv(A, gemv(transpose(A), X)), |v| v % 9.0); }",
    "for t in 0..3 * n { X = concat(X[1..], [X[0] - t % 2]); }",
    "for t in 0..n { X = scatter(X, [t * K % n], [1.0], add); }",
    "X[range(K, n, 2)] += X[range(n - 1 - K, -1, -2)];",
    "A[range(1, n, K + 1), range(m - 1, 0, -3)] = B[range(0, n - 1, K + 1), range(1, m, 3)] - 1.0;",
    "A[range(n - 1, -1, -1), ..] -= A % 3.0;",
    "A = where((B > C) | (A == 2.0), mod(A - B, 5.0), sign(C) * round(B / 3.0) ** 2 % 7.0);",
    "A -= spread(sum_along(B, 0) % 5.0, 0, n) + spread(reduce_along(C, 1, -1e9, max), 1, m);",
    "A = sum_along(spread(B, K % 3, 2) * spread(C % 2.0, K % 3, 2), K % 3);",
    "A = stencil(B, (K, 1), |i, j| B[i - K, j + 1] - C[i + K, j - 1]);",
    "let z = complex(A, B) * conj(C + K.0i) - 2; A = re(z) % 7.0; X = im(sum_along(z ** 2, 1)) % 5.0;",
    "X = re(turned(complex(X, X), 1i)) + turned(to_int(X), STEPS[K]) % 3;",
    "X = im(scan(complex(X, 1.0) * 1i, 1i, add)) % 7.0 + floor(F(abs(X) % 4.0 / 5.0 + 0.1) + 0.123);",
    "let rows = fill(n, [0.0]); for t in 0..5 * n { let v = t * t % (K + 9); rows[v] = concat(rows[v], [X[t % n]]); } X = map(rows, sum);",
    "for i in 1..n { let old = A[i - 1, ..]; A[i - 1, K] = 1.0; if i % 2 == 0 { A[i - 1, 1] += 1.0; } X[i] = old[1] + old[K]; }",
    "for k in 0..9 { for i in 0..n { for j in 0..m { A[i, j] = min(A[i, j], A[i, 3 * k] + A[k + K, j] - 1.0) % 9.0; } } }",
    "for k in 0..9 { for i in 0..n { for j in 0..m { let d = A[i, 3 * k] - A[k, j]; if d < A[i, j] { A[i, j] = d % 5.0; } } } }",
    "for t in 0..30 { for i in t..n { X[i] = abs(X[i] - X[i - t]) + X[t] * 0.0; } for i in 0..n - K { X[i] = max(X[i + K], 1.0) - 1.0; } }",
    "for t in 0..30 { for i in 0..n - t { X[n - 1 - t - i] = abs(X[n - 1 - i] - X[20 + K]); } }",
    "for i in 0..n { for j in 0..m { if A[i, j] > B[i, j] { A[i, j] = B[i, j] - 1.0; } else if j % 3 == K { A[i, j] = 2.0; } } }",
    "A[1..n - 1, K..m - 1] = (A[2.., K..m - 1] + B[..n - 2, K + 1..] - A[1..n - 1, ..m - 1 - K]) % 9.0;",
    "for i in 0..n { for j in 0..m { if K > 1 { A[i, j] = 1.0; } for k in K..30 { A[i, j] += (B[i, k] - C[k, j]) % 3.0; } } }",
    "for i in 0..n { for j in 0..m { let v = abs(B[i, j]) % 50.0; while v > K { v = floor(v / 2.0); A[i, j] -= v; } } }",
    "A = imap(A, |i, j, v| { let t = 0; while t < j % 8 && v < 40.0 { v = 2.0 * abs(v) + K; t += 1; } v + X[to_int(abs(v)) % 32] });",
    "for t in 0..2 { for i in 1..n - 1 { for j in range(1 + (i + t) % 2, m - 2, 2) { A[i, j] = (A[i - 1, j + K % 3] - A[i, j - 1]) % 7.0; } } }",
    "for j in 0..m { let s = 0.0; for i in K..n { s += B[i, j] % 3.0; } for i in 0..n { A[i, j] -= s; } }",
    "X = sum_along(A * B + K, 1) % 7.0; A -= spread(sum_along(abs(B) % 3.0 * spread(X, 1, m), 0) % 5.0, 0, n);",
    "X[..20] = sum_along(A[.., K..K + 20] - B[.., ..20], 0) % 9.0;",
    "X = tabulate(n, |i| floor(3.0 * F(sum(abs(A[i, ..])) % 4.0 / 5.0 + 0.1) + 0.123) + X[i]);",
    "for i in K..n { A[i, ..] = scan(B[i - K, ..], 0.0, add) % 7.0; let r = C[i, ..] % 3.0; X[i] = sum(r); }",
    "for i in 0..n { A[i, ..] = scan(A[i, ..] % 3.0, 0.0, add); }",
    "let s = 0.0; for i in 0..n { let r = A[i, ..] % 5.0; for t in 0..K + 1 { r = abs(r - rotate(r, 1)); } s += sum(r * maximum(r)); } X[K] = s % 11.0;",
    "X = tabulate(n, |i| { let y = tabulate(40, |k| A[i, k % 33] % 3.0); sum(tabulate(40, |k| y[(k + 39 - K) % 40] * y[k])) % 7.0 });",
    "let on = B > 2.0; A = imap(A, |i, j, v| if v > 3.0 && j + K < m && on[i, j + K] { v - 2.0 } else { v });",
    "for i in 0..n { for j in K..m { if B[i, j] > 3.0 { A[i, j] = C[i, j - K] - 1.0; } else if j < m - 2 { A[i, j + K % 2] = 1.0; } } }",
    "let on = B > 2.0; for i in 0..n { for j in range(m - 1, K, -1) { if C[i, j] > 3.0 { on[i, j] = j % 3 == 0; X[i] = 2.0; } } } A = where(on, B, 1.0);",
    "for i in 0..n / 2 { for j in 0..m - K { A[i, j] = B[i, j + K] - 1.0; A[i + n / 2 - K, j + K] = C[i, j] + 1.0; } }",
    "let s = min(n, m); A[..s, K..s] = transpose(B[..s - K, ..s]) + 1.0; for i in K..s { for j in 0..s { C[i, j] = B[j, i] - 1.0; } }",
    "let d = B - C; d[1.., ..] -= B[..n - 1, ..]; d[.., K..] += C[.., ..m - K] - d[.., ..m - K]; A = d % 7.0;",
    "let (d, e) = (fill((n, m), 1.0), X + 1.0); d[K..n - 2, 1..] = B[..n - 2 - K, 1..]; e[..n - K] -= X[K..]; A -= d; X = e;",
    "A = stencil(B, 4, |i, j| sum(floor(3.0 * F(abs(B[i - 4..i + 5, j - 4..j + 5]) % 4.0 / 5.0 + 0.1) + 0.123)) % 7.0);",
    "A = map(B, |v| reduce(map(X, |w| (abs(w) % 2.0, v)), (1.0, 0.0), |f, g| (f.0 * g.0, g.0 * f.1 + g.1)).1 % 7.0);",
    "for i in 0..n { let w = fill(8, 0.0); for k in 0..4 { w[STEPS[k] + 2 + K % 3] += B[i, k]; } X[i] = sum(w * A[i, ..8]) % 7.0; }",
    "for i in 0..n { let w = fill(m, 1.0); for j in 1..m { w[j] = (w[j - 1] + B[i, j]) % 5.0; } for j in K..m { A[i, j] = w[m - 1 - j]; } }",
    "X = map(X, |v| { let w = fill(40, v); for k in K + 1..40 { w[k] = (w[k - 1] + w[k / 2] + k) % 7.0; } w[39] });",
    "let s = min(n, m); X[K] = sum(transpose(A[..s, ..s]) % 3.0 * (B[..s, ..s] % 3.0)) % 11.0;",
    "let d = A[.., 1..] - B[.., ..m - 1]; C[.., 1..m - 1] = (C[.., 1..m - 1] + d[.., 1..] - d[.., ..m - 2]) % 7.0;",
    "let at = map(X, |v| to_int(abs(v)) % 30); for i in 0..n { for j in 0..m { A[i, j] = floor((B[at[i], j] + C[i, at[j % n]]) / 2.0); } }",
];
const FUNCTIONS: [&str; 14] = [
    "exp", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "erf", "sqrt", "log1p",
    "expm1",
];

pub fn program(seed: i64) -> String {
    let mut rng = Rng::with_seed(seed as u64);
    let mut text =
        format!("{ITEMS}\ninput n: int = {};\ninput m: int = {};\n", rng.usize(64..75), rng.usize(33..90));
    for (k, name) in ["a", "b", "c"].iter().enumerate() {
        text += &format!("let {name} = tabulate((n, m), |i, j| floor(7.0 * random({k}, i * m + j)));\n");
    }
    text += "let (x, y) = (tabulate(n, |i| 1.0 * (i % 5)), tabulate(n, |i| 1.0 * (i * i % 7)));\n";
    for k in 0..STATEMENTS {
        let shape = if k < 3 {
            SHAPES[(3 * seed as usize + k) % SHAPES.len()]
        } else {
            SHAPES[rng.usize(..SHAPES.len())]
        };
        let mut line = shape
            .replace('K', &rng.usize(..4).to_string())
            .replace('F', FUNCTIONS[rng.usize(..FUNCTIONS.len())]);
        for (stand_in, names) in [('A', "abc"), ('B', "abc"), ('C', "abc"), ('X', "xy")] {
            line = line.replace(stand_in, &names[rng.usize(..names.len())..][..1]);
        }
        text += &format!("{line}\n");
    }
    text + "output grids = map([a, b, c], |g| tabulate(n, |i| sum(imap(g[i, ..], |j, v| v * (j + 1)))));\noutput x;\noutput y;\n"
}
