//! The `spp` crate, as a Rust program uses it.

use std::path::Path;
use std::{fs, thread};

use spp::{Compiled, Engine, Failure, Place, Program, Value};

fn engine() -> Engine {
    Engine::new().cache(Path::new(env!("CARGO_TARGET_TMPDIR")).join("spp-home"))
}

fn compile(text: &str, arguments: &[&str]) -> Compiled {
    let program =
        arguments.iter().fold(Program::new("main.scl", text), |program, name| program.argument(name));
    engine().machine("gpu-node").unwrap().compile(&program).unwrap()
}

fn place(text: &str) -> Place {
    text.parse().unwrap()
}

fn ramp(count: usize) -> Value {
    (0..count).map(|i| i as f64).collect::<Vec<_>>().into()
}

const DOUBLING: &str = "input xs: [f64]; input trips: int; input picks: [int] = [0, 2];
    let ys = xs;
    for _ in 0..trips { ys = 2.0 * ys; }
    output ys; output found = #{ total: sum(ys), picked: map(picks, |i| ys[i]) };";

#[test]
fn one_compilation_runs_on_different_arrays_and_placements() {
    let compiled = compile(DOUBLING, &["xs", "trips"]);
    for spec in ["cpu:2", "opencl", "cpu:1=0.4+opencl=0.6", "cpu:2"] {
        for (count, trips) in [(3, 1i64), (200_000, 6), (200_000, 3), (70, 0)] {
            let xs = ramp(count);
            let outputs = compiled.run(&place(spec), &[("trips", &trips.into()), ("xs", &xs)]).unwrap();
            let expected: Vec<f64> = (0..count).map(|i| ((i as i64) << trips) as f64).collect();
            assert!(outputs["ys"].cells() == Some(&expected[..]), "{spec} with {count}");
            assert_eq!(outputs["found"].field("total").unwrap().scalar(), Some(expected.iter().sum::<f64>()));
            assert_eq!(outputs["found"].field("picked").unwrap().cells(), Some(&[0.0, expected[2]][..]));
            assert!(xs.cells::<f64>() == ramp(count).cells(), "the argument has changed");
        }
    }
}

#[test]
fn nothing_that_was_learnt_of_one_matrix_is_used_for_the_next() {
    let text = "use linalg; input A: sparse; let x = fill(A.cols, 1.0);
        for _ in 0..40 { x = spmv(A, x + tabulate(A.cols, to_float)); } output x; output A;";
    let (compiled, n) = (compile(text, &["A"]), 50_000);
    for spec in ["cpu:2", "opencl"] {
        for shift in [1, 777] {
            let entries: Vec<_> = (0..n).map(|row| (row, (row + shift) % n, 1.0)).collect();
            let first =
                compiled.run(&place(spec), &[("A", &Value::sparse(n, n, &entries).unwrap())]).unwrap();
            let again = compiled.run(&place(spec), &[("A", &first["A"])]).unwrap();
            let expected = 1.0 + (1..=40).map(|trip| (trip * shift % n) as f64).sum::<f64>();
            assert_eq!([first, again].map(|outputs| outputs["x"].cells::<f64>().unwrap()[0]), [expected; 2]);
        }
    }
}

#[test]
fn the_choice_follows_the_arguments() {
    let compiled = compile(DOUBLING, &["xs", "trips"]);
    let trips = Value::from(100_000i64);
    assert_eq!(compiled.choose(&[("xs", &ramp(10)), ("trips", &trips)]).unwrap().to_string(), "cpu:1");
    let predictions = compiled.predict(&[("xs", &ramp(20_000_000)), ("trips", &trips)]).unwrap();
    assert!(predictions[0].place.to_string().contains("opencl"), "{predictions:?}");
    assert!(predictions.len() > 1 && predictions[0].times.run < predictions[predictions.len() - 1].times.run);
}

#[test]
fn a_machine_without_a_profile_is_measured_once() {
    let cache = tempfile::tempdir().unwrap();
    let profiles = || {
        let files = fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().path());
        let profiles = files.filter(|path| path.extension().is_some_and(|ending| ending == "toml"));
        profiles.map(|path| fs::read_to_string(path).unwrap()).collect::<Vec<_>>()
    };
    let choose_and_run = || {
        let program = Program::new("main.scl", "output total = sum(iota(5));");
        let compiled = Engine::new().cache(cache.path()).compile(&program).unwrap();
        assert_eq!(compiled.run(&compiled.choose(&[]).unwrap(), &[]).unwrap()["total"].scalar(), Some(10i64));
        profiles()
    };
    let first = choose_and_run();
    assert!(first.len() == 1 && first == choose_and_run());
}

#[test]
fn threads_share_a_compiled_program_and_a_fault_spoils_no_later_run() {
    let compiled = &compile("input g: grid2<int>; input row: int; output cell = g[row, 1];", &["g", "row"]);
    let grid = &Value::grid(&[2, 2], vec![1i64, 2, 3, 4]).unwrap();
    let cell = |row: i64| {
        let outputs = compiled.run(&place("cpu:2"), &[("g", grid), ("row", &row.into())]);
        outputs.map(|outputs| outputs["cell"].scalar::<i64>()).map_err(|failure| failure.to_string())
    };
    let cells =
        thread::scope(|scope| [0, 5, 1].map(|row| scope.spawn(move || cell(row))).map(|t| t.join().unwrap()));
    assert!(
        matches!(&cells, [Ok(Some(2)), Err(why), Ok(Some(4))] if why.contains("main.scl:1:")),
        "{cells:?}"
    );
    assert!(cell(5).is_err() && cell(1) == Ok(Some(4)));
}

#[test]
fn a_wrong_call_is_named() {
    let (compiled, xs, one) = (compile(DOUBLING, &["xs", "trips"]), ramp(3), Value::from(1i64));
    let run = |spec, arguments: &[(&str, &Value)]| compiled.run(&place(spec), arguments).err();
    let failures: [(Option<Failure>, &str); 8] = [
        (run("cpu:1", &[("xs", &xs)]), "`trips` has no argument"),
        (run("cpu:1", &[("xs", &one), ("trips", &one)]), "`xs` is `[f64]`, but its argument is `int`"),
        (run("cpu:1", &[("xs", &xs), ("trips", &one), ("trips", &one)]), "`trips` is given twice"),
        (run("cpu:1", &[("picks", &xs)]), "`picks` was not named"),
        (run("2xcpu:1", &[("xs", &xs), ("trips", &one)]), "2 ranks"),
        (
            engine().compile(&Program::new("main.scl", DOUBLING).argument("trip")).err(),
            "did you mean `trips`",
        ),
        (Value::grid(&[2, 2], vec![true; 3]).err(), "3 cells make no grid"),
        (Value::sparse(2, 2, &[(0, 2, 1.0)]).err(), "(0, 2) lies outside"),
    ];
    for (failure, words) in failures {
        assert!(failure.as_ref().is_some_and(|failure| failure.to_string().contains(words)), "{failure:?}");
    }
}
