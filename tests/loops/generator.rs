//! Random loops that assign elements, with affine, indirect and data-dependent indices. No index is out of range.

use fastrand::Rng;

const LOOPS: usize = 10;

/// Its outputs are all that each loop changes.
pub fn program(seed: u64) -> String {
    let mut writer = Writer { random: Rng::with_seed(seed) };
    let (n, m) = (writer.random.usize(1..70), writer.random.usize(5..24));
    let mut text = format!(
        "input n: int = {n};\ninput m: int = {m};\nlet size = 4 * n + 50;\n\
         skeleton noise(seed: int, n: int, below: int) -> [int] {{ tabulate(n, |i| to_int(below * random(seed, i))) }}\n\
         skeleton checksum(xs: [int]) -> int {{ sum(imap(xs, |i, x| (i + 1) * x)) }}\n\
         let once = sort_by(iota(size), |i| random({seed}, i));\n\
         let often = noise({seed} + 1, size, {});\n",
        writer.random.usize(1..50)
    );
    for k in 0..LOOPS {
        text += &format!(
            "let (a, b) = (noise({k}, size, size), noise({k} + 20, size, size));\n\
             let g = reshape(noise({k}, (n + 4) * m, 100), (n + 4, m));\n\
             let (total, best, at, last) = (7, {}, -1, -1);\n",
            writer.pick(&["0", "900", "5000"])
        );
        text += &if writer.random.u8(..3) == 0 { writer.nest() } else { writer.single() };
        text += &format!(
            "output after_{k} = [checksum(a), checksum(b), checksum(flatten(g)), total, best, at, last];\n"
        );
    }
    text
}

struct Writer {
    random: Rng,
}

impl Writer {
    fn pick<'w>(&mut self, words: &[&'w str]) -> &'w str {
        words[self.random.usize(..words.len())]
    }

    fn single(&mut self) -> String {
        let range = self.pick(&["0..n", "0..n", "n / 2..n", "range(n - 1, -1, -1)", "range(0, n, 3)"]);
        let kinds = self.random.usize(1..=3);
        let body: String = (0..self.random.usize(1..=2)).map(|_| self.assignment(kinds)).collect();
        format!("for i in {range} {{\n{body}{}}}\n", self.reductions("a[i]", "i"))
    }

    fn assignment(&mut self, kinds: usize) -> String {
        let [target, source] = [(); 2].map(|()| self.pick(&["a", "a", "b"]));
        let [to, from] = [(); 2].map(|()| self.index(kinds));
        let store = match self.random.u8(..5) {
            0 => format!("{target}[{to}] = max({target}[{to}], often[i]);"),
            1 => {
                format!("for k in 0..often[i] % 3 {{ {target}[{to} + k] = ({source}[{from}] + k) % size; }}")
            }
            2 => format!("{target}[{to}] = often[i];"),
            _ => format!("{target}[{to}] = (3 * {source}[{from}] + i) % size;"),
        };
        match self.pick(&["", "", "", "i > 3", "i != 0", "often[i] % 2 == 0", "b[i] % 2 == 0"]) {
            "" => format!("    {store}\n"),
            guard => format!("    if {guard} {{ {store} }}\n"),
        }
    }

    /// It leaves room for two more elements. With one kind it is affine, and with three it may read the data.
    fn index(&mut self, kinds: usize) -> String {
        match self.random.usize(..kinds) {
            0 => {
                let (start, offset) = (
                    self.pick(&["i", "i", "2 * i", "3 * i", "n + i", "2 * n - i"]),
                    self.pick(&["0", "0", "1", "2", "40"]),
                );
                format!("{start} + {offset}")
            }
            1 => self.pick(&["once[i] % (size - 2)", "once[i + n] % (size - 2)", "often[i] % 47"]).into(),
            _ => self.pick(&["a[i] % (size - 2)", "n + b[i] % n", "n + i + a[i] % 1"]).into(),
        }
    }

    fn nest(&mut self) -> String {
        let rows = self.pick(&["2..n + 2", "2..n + 2", "range(n + 1, 1, -1)"]);
        let columns = self.pick(&[
            "2..m - 2",
            "2..m - 2",
            "range(m - 3, 1, -1)",
            "2..min(i, m - 2)",
            "range(2, m - 2, 2)",
            "range(2 + i % 2, m - 2, 2)",
        ]);
        let [first, second] = [(); 2].map(|()| {
            let (down, across) =
                (self.pick(&["0", "0", "-1", "1", "-2"]), self.pick(&["0", "-1", "1", "2", "-2"]));
            format!("g[i + {down}, j + {across}]")
        });
        let target =
            self.pick(&["g[i, j]", "g[i, j]", "g[i, j]", "g[i + 1, j - 1]", "g[i, often[j] % m]", "a[i]"]);
        let guard = self.pick(&[
            "true",
            "true",
            "j > 3",
            "i != j",
            "(i + j) % 2 == 0",
            "(j - i) & 1 != 0",
            "j % 4 == 1",
        ]);
        let reductions = self.reductions("g[i, j]", "i * m + j");
        format!(
            "for i in {rows} {{ for j in {columns} {{\n    if {guard} {{ {target} = ({first} + 2 * {second} + j) % 1009; }}\n{reductions}}} }}\n"
        )
    }

    fn reductions(&mut self, value: &str, place: &str) -> String {
        let statement = self.pick(&[
            "",
            "",
            "",
            "total += v;",
            "if v % 2 == 0 { total = max(total, v); }",
            "if v > best { best = v; at = PLACE; }",
            "if v <= best { best = v; at = PLACE; last = v; }",
            "if v % 3 == 0 { if best < v { best = v; at = PLACE; } }",
            "if v > best { best = v; total += 1; }",
            "if v % 5 == 0 { last = PLACE; }",
            "last = best; best = v;",
        ]);
        format!("    let v = {value};\n    {}\n", statement.replace("PLACE", place))
    }
}
