//! What the pricer counts: trips, bytes, ghosts and the work of inner loops.

use std::sync::Arc;

use scl_lang::data::{Column, Data, Leaf};
use scl_lang::scalar::{Scalar, random};
use scl_lang::types::Type;
use spp_perfmodel::{Prediction, Predictor};
use spp_placement::ledger::{Activity, Tally};

use crate::{CG, assert_near, course_of, plan, plan_with, predict, workstation};

/// The entry that moves the most bytes.
fn heaviest(prediction: &Prediction, activity: Activity) -> Tally {
    let entries = prediction.ledger.entries.iter().filter(|(entry, _)| entry.activity == activity);
    entries.map(|(_, &tally)| tally).max_by_key(|tally| tally.bytes).unwrap()
}

fn on_one_thread(text: &str) -> Prediction {
    predict(&plan(text), &workstation(), "cpu:1")
}

#[test]
fn trips_come_from_the_counter_then_a_promise_then_a_small_bound_then_a_guess() {
    let cases = [
        ("for k in 0..123_456", 123_456, None),
        ("while k < 7_000", 7_000, None),
        ("while 1 << k < 1000", 10, None),
        ("@expect(12) while s > 0.5 && k < 300", 12, Some("`@expect` says")),
        ("while s > 0.5 && k < 300", 300, Some("counter allows")),
        ("while s > 0.5 && k < 1_000_000", 100, Some("a guess")),
    ];
    for (head, trips, reason) in cases {
        let step = if head.starts_with("for") { "" } else { "k += 1;" };
        let prediction = on_one_thread(&format!(
            "input n: int = 100_000; let x = fill(n, 1.0); let s = 1.0; let k = 0;
             {head} {{ x = s * x; s = sum(x); {step} }} output s;"
        ));
        assert_eq!(heaviest(&prediction, Activity::Kernel).calls, trips, "{head}");
        let stated = prediction.assumptions().concat();
        assert!(reason.map_or(stated.is_empty(), |words| stated.contains(words)), "{head}: {stated}");
    }
}

#[test]
fn the_stages_of_a_transform_are_counted() {
    for body in ["fft(flatten(g))", "fft(g)", "tabulate(n, |i| fft(g[i, ..]))"] {
        let text = format!("use fourier; input n: int = 300; let g = fill((n, n), 1.0); output f = {body};");
        let prediction = on_one_thread(&text);
        assert!(prediction.phases.run < 0.05, "{body}: {:?}", prediction.assumptions());
        assert!(!prediction.assumptions().concat().contains("this loop makes"), "{body}");
    }
}

#[test]
fn real_trips_replace_a_guess() {
    let (plan, profile) = (plan(CG), workstation());
    let trips = course_of(158);
    let prediction =
        Predictor::new(&plan, &[], &profile).predict(&"cpu:2".parse().unwrap(), Some(&trips)).unwrap();
    assert_eq!(heaviest(&prediction, Activity::Kernel).calls, 158);
    assert!(prediction.interval.contains(&prediction.phases.total()));
}

#[test]
fn sizes_that_shrink_from_trip_to_trip_add_up() {
    let prediction = on_one_thread(
        "input xs: [f64] = fill(100_000, 1.0); let s = 0.0;
         for k in 0..1000 { s += sum(xs[100 * k..]); } output s;",
    );
    assert_near(heaviest(&prediction, Activity::Kernel).bytes as f64, 8.0 * 50_050_000.0, 0.02);
}

#[test]
fn a_generated_matrix_is_sampled_for_its_rows_and_ghosts() {
    let plan = plan_with(CG, &[("A", "poisson3d(300)"), ("limit", "100")], &[]);
    let (mut plain, n): (spp_placement::Placement, _) = ("4xcpu:1".parse().unwrap(), 300f64.powi(3));
    plain.choices.tuning.slices = Some(false);
    let prediction = Predictor::new(&plan, &[], &workstation()).predict(&plain, None).unwrap();
    assert_near(heaviest(&prediction, Activity::Kernel).bytes as f64, 100.0 * n * (7.0 * 16.0 + 24.0), 0.01);
    let exchanges =
        prediction.ledger.entries.iter().filter(|(entry, _)| entry.activity == Activity::Exchange);
    let halo = exchanges.map(|(_, tally)| tally).find(|tally| tally.calls == 100).unwrap();
    // Each of three borders is crossed both ways.
    assert_near(halo.bytes as f64, 100.0 * 3.0 * 2.0 * 300.0 * 300.0 * 8.0, 0.05);
}

#[test]
fn loaded_indices_cost_more_when_they_are_scattered() {
    const N: i64 = 1_000_000;
    let text = "input at: [int]; input xs: [f64] = fill(len(at), 1.0); output s = sum(gather(xs, at));";
    let (plan, profile) = (plan_with(text, &[], &["at"]), workstation());
    let run = |index: fn(i64) -> i64| {
        let column = Leaf::Column(Arc::new(Column::Int((0..N).map(index).collect())));
        let data = Data { ty: Type::array(Type::INT), leaves: vec![Leaf::Scalar(Scalar::Int(N)), column] };
        Predictor::new(&plan, &[data], &profile).predict(&"cpu:1".parse().unwrap(), None).unwrap().phases.run
    };
    let (scattered, in_order) = (run(|k| (random(1, k) * N as f64) as i64), run(|k| k));
    assert!(scattered > 1.5 * in_order, "{scattered} and {in_order}");
}

#[test]
fn a_long_row_counts_although_the_sample_misses_it() {
    const ROWS: i64 = 100_000;
    let plan = plan_with("input rows: [[f64]]; output sums = map(rows, |row| sum(row));", &[], &["rows"]);
    let run = |offset: fn(i64) -> i64| {
        let columns =
            [Column::Int((0..=ROWS).map(offset).collect()), Column::F64(vec![1.0; 8 * ROWS as usize])];
        let leaves =
            [Leaf::Scalar(Scalar::Int(ROWS))].into_iter().chain(columns.map(|c| Leaf::Column(c.into())));
        let data = Data { ty: Type::array(Type::array(Type::F64)), leaves: leaves.collect() };
        Predictor::new(&plan, &[data], &workstation())
            .predict(&"cpu:1".parse().unwrap(), None)
            .unwrap()
            .phases
            .run
    };
    let (with_long_row, without) =
        (run(|row| if row == ROWS { 8 * ROWS } else { 4 * row }), run(|row| 4 * row));
    assert!(with_long_row >= run(|row| 8 * row).max(1.1 * without), "{with_long_row} and {without}");
}

#[test]
fn inner_loops_are_followed_or_extrapolated() {
    let run = |trips: &str| {
        let text = format!(
            "kernel climb(x: f64, n: int) -> f64 {{ let k = 0; while k < n {{ x = x * x + 0.1; k += 1; }} log10(x) }}
             input n: int = 100_000; output s = sum(tabulate(n, |i| climb(1e-6 * i, {trips})));"
        );
        on_one_thread(&text).phases.run
    };
    assert_near(run("if i < n / 2 { 20 } else { 60 }"), run("40"), 0.1);
    assert_near(run("1_000_000_000"), 1000.0 * run("1_000_000"), 0.01);
}

#[test]
fn recursion_is_counted_without_being_run() {
    let run = |n: i64| {
        let fib = "kernel fib(n: int) -> int { if n < 2 { n } else { fib(n - 1) + fib(n - 2) } }";
        on_one_thread(&format!("{fib} input n: int = {n}; output f = fib(n);")).phases.run
    };
    assert_near(run(41) / run(40), 1.618, 0.01);

    let quicksort = on_one_thread(
        "skeleton order(xs: [f64]) -> [f64] {
             if len(xs) < 2 { return xs; }
             let pivot = xs[0];
             concat(order(filter(xs[1..], |x| x < pivot)), [pivot], order(filter(xs[1..], |x| x >= pivot)))
         }
         output sorted = order(tabulate(500_000_000, |i| random(1, i)));",
    );
    assert!((5.0..5000.0).contains(&quicksort.phases.run), "{:?}", quicksort.phases);
}

#[test]
fn faults_and_endless_loops_are_priced_like_anything_else() {
    let programs = [
        "input n: int = -5; output s = sum(tabulate(n, |i| 1 / (i - i)));",
        "input n: int = INT_MAX; output s = sum(tabulate((n, n), |i, j| i + j));",
        "input n: int = 1000; let x = fill(n, 1.0); while n > 0 { x = x + 1.0; } output x;",
        "kernel down(n: int) -> int { down(n + 1) + down(n + 2) } output d = down(0);",
        "input xs: [int] = iota(1000); output ys = map(xs, |x| xs[x * INT_MAX]);",
    ];
    let profile = workstation();
    for text in programs {
        let found = Predictor::new(&plan(text), &[], &profile).candidates();
        assert!(found.len() == 4 && found.iter().all(|one| one.price.phases.total().is_finite()), "{text}");
    }
}
