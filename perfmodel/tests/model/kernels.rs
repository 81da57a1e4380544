//! How the shape of a kernel moves its price: chains, stencils, tiles, layouts and branches.

use spp_perfmodel::profile::Class;
use spp_perfmodel::{Bound, Prediction, Predictor, Profile};
use spp_placement::Placement;
use spp_placement::ledger::Activity;

use crate::{assert_near, plan, predict, workstation};

const SWEEP: &str =
    "u = stencil(u, 1, |i, j| 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]));";

fn sweeps(side: usize, attributes: &str) -> String {
    format!(
        "input n: int = {side}; input u: grid2<f64> = fill((n, n), 1.0);
         {attributes} for trip in 0..640 {{ {SWEEP} }} output middle = u[1, 1];"
    )
}

/// A thousand chains of about a thousand steps. They differ in length, and `log10` has no vector form, so they do not run in lockstep.
fn chains(step: &str) -> String {
    format!(
        "kernel f(x: f64, steps: int) -> f64 {{ let y = x; for k in 0..steps {{ y = {step}; }} log10(y) }}
         input n: int = 1000; output s = sum(tabulate(n, |i| f(1e-4 * i, 1000 + i % 2)));"
    )
}

fn on_one_thread(text: &str, profile: &Profile) -> f64 {
    predict(&plan(text), profile, "cpu:1").phases.run
}

/// The calls and bytes of the exchange that has most bytes.
fn halos(prediction: &Prediction) -> (f64, f64) {
    let exchanges =
        prediction.ledger.entries.iter().filter(|(entry, _)| entry.activity == Activity::Exchange);
    let tally = exchanges.map(|(_, tally)| tally).max_by_key(|tally| tally.bytes).unwrap();
    (tally.calls as f64, tally.bytes as f64)
}

#[test]
fn calls_in_a_chain_wait_for_each_other() {
    let mut profile = Profile::example();
    profile.cpu.rates.operation_ns[Class::Latency] = 100.0 / 15.0;
    let run = |step: &str| on_one_thread(&chains(step), &profile);
    assert_near(run("exp(-y)"), 1e6 * 100e-9, 0.05);
    assert!(run("y + exp(-x * k)") < 0.5 * run("exp(-y)"));
}

#[test]
fn chains_in_lockstep_share_their_waits() {
    let (apart, profile) = (chains("y * y + x"), Profile::example());
    for together in [apart.replace(" + i % 2", ""), apart.replace("log10(y)", "y")] {
        assert!(on_one_thread(&together, &profile) < on_one_thread(&apart, &profile) / 3.0, "{together}");
    }
}

#[test]
fn sums_and_products_in_a_chain_each_have_their_own_wait() {
    let mut profile = Profile::example();
    profile.cpu.rates.operation_ns[Class::Latency] = 60.0;
    for (step, ns) in [("y + x - 0.3", 96.0), ("3.9 * y * (1.0 - y)", 138.0), ("y * y + x", 80.0)] {
        assert_near(on_one_thread(&chains(step), &profile), 1e6 * ns * 1e-9, 0.1);
    }
}

#[test]
fn cores_that_write_all_over_a_cached_array_take_its_lines_from_each_other() {
    let gain = |index: &str| {
        let plan = plan(&format!(
            "input n: int = 50_000; input at: [int] = tabulate(n, |j| {index}); input a: [f64] = fill(n, 1.0);
             for trip in 0..100 {{ for j in 0..n {{ a[at[j]] = exp(-a[at[j]]); }} }} output first = a[0];"
        ));
        let [one, two] =
            ["cpu:1", "cpu:2"].map(|place| predict(&plan, &Profile::example(), place).phases.run);
        one / two
    };
    assert!(gain("j") > 1.5 && gain("j * 7919 % n") < 1.3, "{} {}", gain("j"), gain("j * 7919 % n"));
}

#[test]
fn ints_wait_less_for_a_power_of_two_and_not_for_each_other() {
    let mut profile = Profile::example();
    profile.cpu.rates.operation_ns[Class::Latency] = 30.0;
    let ns_each_step = |step: &str| {
        let text = format!(
            "kernel f(x: int) -> int {{ let y = x; for k in 0..1000 + x % 2 {{ y = {step}; }} y }}
             input n: int = 1000; output s = sum(tabulate(n, |i| log10(f(i))));"
        );
        1e3 * on_one_thread(&text, &profile)
    };
    assert_near(ns_each_step("y / 2 + y % 4"), 40.0, 0.1);
    assert_near(ns_each_step("y / 3 + y % 5"), 70.0, 0.1);
}

#[test]
fn threads_fetch_what_the_others_wrote_before_they_read_all_over_it() {
    let run = |source: &str| {
        let text = format!(
            "input n: int = 30_000; input at: [int] = tabulate(n, |j| to_int(n * random(1, j)));
             input fixed: [f64] = tabulate(n, |j| random(2, j)); let x = fixed;
             for trip in 0..100 {{ let y = x; x = map(y, at, |own, j| own + {source}[j]); }} output first = x[0];"
        );
        ["cpu:1", "cpu:2"].map(|place| predict(&plan(&text), &Profile::example(), place).phases.run)
    };
    let ([one_fixed, two_fixed], [one, two]) = (run("fixed"), run("y"));
    assert!(two / one > 1.3 * two_fixed / one_fixed, "{one_fixed} {two_fixed} {one} {two}");
}

#[test]
fn a_device_that_is_the_cpu_slows_a_thread_only_while_both_work() {
    let mut profile = Profile::example();
    let device = &mut profile.devices[0];
    (device.is_cpu, device.lanes, device.sharing, device.sharing_us) = (true, 8, 1.0, 0.0);
    profile.cpu.crowded_launch_us = 0.0;
    device.rates = profile.cpu.rates.clone();
    device.rates.operation_ns = device.rates.operation_ns.times(1.0 / 8.0);
    let plan = plan(&chains("exp(-y)"));
    let run = |place| predict(&plan, &profile, place).phases.run;
    // Half of the cores are wanted twice over until the device has done its fifth.
    assert_near(run("cpu:4=0.8+opencl"), 0.8 * run("cpu:4") + 0.5 * 0.2 * run("opencl"), 0.02);
}

#[test]
fn only_a_branch_that_stays_a_jump_is_missed() {
    let mut profile = Profile::example();
    profile.cpu.rates.operation_ns[Class::Branch] = 1000.0;
    let each_point = |pass: &str| {
        let text = format!("input xs: [f64] = tabulate(100_000, |i| random(1, i)); output y = {pass};");
        on_one_thread(&text, &profile) / 100_000.0 / 1e-9
    };
    assert_near(each_point("sum(map(xs, |x| if x < 0.5 { log10(x) } else { x }))"), 500.0, 0.15);
    assert!(each_point("filter(xs, |x| x < 0.5)") < 20.0);
    assert!(
        each_point(
            "sum(map(xs, |x| { let k = to_int(1e4 * log10(1.0 + x)); if k % 2 == 0 { k / 2 } else { 3 * k } }))"
        ) < 50.0
    );
}

#[test]
fn a_stream_is_slower_alone_than_beside_another() {
    let slowed = |pass: &str| {
        let text = format!(
            "input xs: [f64] = fill(30_000_000, 1.0); input ys: [f64] = fill(30_000_000, 2.0); output y = {pass};"
        );
        let mut profile = Profile::example();
        let usual = on_one_thread(&text, &profile);
        profile.cpu.rates.lone_stream = 2.0.into();
        on_one_thread(&text, &profile) / usual
    };
    assert_near(slowed("sum(xs)"), 2.0, 0.05);
    assert_near(slowed("sum(xs * ys)"), 1.0, 0.01);
}

#[test]
fn near_reads_that_wrap_around_need_few_ghosts() {
    let bytes = |index: &str| {
        let text = format!(
            "input n: int = 1_000_000; input at: [int] = tabulate(n, |i| {index}); let x = tabulate(n, |i| 1.0 * i);
             output y = sum(map(at, |j| x[j]));"
        );
        halos(&predict(&plan(&text), &Profile::example(), "2xcpu:1")).1
    };
    assert!(bytes("(i + to_int(2000.0 * random(1, i))) % n") < 1e5);
    assert_near(bytes("n - 1 - i"), 8e6, 0.05);
}

#[test]
fn a_graph_of_short_edges_has_more_levels_at_which_ranks_meet() {
    let waiting = |target: &str| {
        let text = format!(
            "input n: int = 100_000;
             input rows: [[{{ col: int }}]] = tabulate(n, |i| tabulate(8, |k| #{{ col: {target} }}));
             output far = maximum(propagate(rows, tabulate(n, |i| n * min(i, 1)), [0], |level, _| level + 1, min));"
        );
        let mut profile = Profile::example();
        profile.ranks.as_mut().unwrap().collective_us = 1000.0;
        predict(&plan(&text), &profile, "2xcpu:1").causes[&Bound::Messages]
    };
    assert!(
        waiting("min(i + to_int(400.0 * random(i, k)), n - 1)") > 10.0 * waiting("to_int(n * random(i, k))")
    );
}

#[test]
fn the_interior_of_a_stencil_is_priced_as_vectors() {
    let (text, mut profile) = (sweeps(400, ""), workstation());
    let usual = on_one_thread(&text, &profile);
    profile.cpu.rates.operation_ns[Class::Scalar] *= 3.0;
    assert_near(on_one_thread(&text, &profile), usual, 0.15);
    profile.cpu.rates.operation_ns[Class::Vector] *= 10.0;
    assert!(on_one_thread(&text, &profile) > 3.0 * usual);
}

#[test]
fn tiles_spare_memory_and_messages() {
    let (plan, profile) = (plan(&sweeps(6000, "")), Profile::example());
    let [plain, tiled] = [1, 16].map(|trips| {
        let mut placement: Placement = "4xcpu:2".parse().unwrap();
        placement.choices.tuning.tile_trips = Some(trips);
        Predictor::new(&plan, &[], &profile).predict(&placement, None).unwrap()
    });
    assert!(tiled.phases.run < 0.4 * plain.phases.run && plain.bound() == Bound::Memory);
    assert_near(halos(&tiled).0, halos(&plain).0 / 16.0, 0.05);
    assert_near(halos(&tiled).1, halos(&plain).1, 0.05);
}

#[test]
fn a_product_is_not_cut_into_strides() {
    let text = "input n: int = 2000; let w = tabulate((n, n), |i, j| 1.0 / (1 + i + j)); let x = w * 2.0;
        for t in 0..16 { x = tabulate((n, n), |i, j| x[i, j] + sum(w[i, ..] * w[.., j]) * t); } output total = sum(x);";
    let (plan, profile) = (plan(text), Profile::example());
    let [plain, tiled] = [1, 16].map(|trips| {
        let mut placement: Placement = "cpu:2".parse().unwrap();
        placement.choices.tuning.tile_trips = Some(trips);
        Predictor::new(&plan, &[], &profile).predict(&placement, None).unwrap().phases.run
    });
    assert_eq!(plain, tiled);
}

#[test]
fn the_model_tiles_what_the_rule_takes_to_be_cached_if_the_caches_are_small() {
    let (plan, mut profile) = (plan(&sweeps(400, "")), Profile::example());
    let depth = |profile: &Profile| {
        let decided = Predictor::new(&plan, &[], profile).decide("cpu:1".parse().unwrap()).unwrap();
        decided.placement.choices.tuning.tile_trips
    };
    profile.cpu.rates.stream_gb_per_s = vec![(8192, 80.0), (16384, 5.0)].try_into().unwrap();
    assert_eq!(depth(&profile), None);
    profile.cpu.rates.stream_gb_per_s = vec![(512, 80.0), (1024, 5.0)].try_into().unwrap();
    assert!(depth(&profile) > Some(1));
}

#[test]
fn a_layout_changes_the_halos() {
    let bytes = |attributes| {
        let text = sweeps(900, attributes).replace(SWEEP, &format!("{SWEEP} if trip == n {{ break; }}"));
        halos(&predict(&plan(&text), &Profile::example(), "9xcpu:1")).1 / (640.0 * 9.0 * 8.0)
    };
    assert_near(bytes("@topology(line)"), 2.0 * 900.0, 0.02);
    assert_near(bytes("@topology(mesh)"), 4.0 * 300.0, 0.02);
    assert_near(bytes("@topology(line) @layout(cyclic(10))"), 20.0 * 900.0, 0.02);
}

#[test]
fn a_trip_that_reads_what_the_last_has_stored_waits_for_it() {
    let run = |neighbour: &str| {
        let text = format!(
            "input xs: [f64] = fill(2000, 1.0); input n: int = 1999;
             for j in 1..n {{ xs[j] = 0.5 * xs[{neighbour}] / (1.0 + xs[j]); }} output first = xs[0];"
        );
        on_one_thread(&text, &Profile::example())
    };
    assert!(run("j - 1") > 1.5 * run("j + 1"));
}

#[test]
fn few_branches_are_learnt_if_the_data_stay_the_same() {
    let each = |n: usize, value: &str| {
        let text = format!(
            "input xs: [f64] = tabulate({n}, |i| random(1, i)); let kept = 0.0;
             for trip in 0..100 {{
                 kept += sum(map(xs, |x| if {value} < 0.5 + 1e-9 * trip {{ xs[to_int(8.0 * x)] }} else {{ x }}));
             }} output kept;"
        );
        on_one_thread(&text, &Profile::example()) / n as f64
    };
    let (few, many, changing) =
        (each(4000, "x"), each(400_000, "x"), each(4000, "(1e3 * (trip + 1) * x) % 1.0"));
    assert!(few < 0.6 * many && changing > many, "{few}, {many} and {changing}");
}

#[test]
fn a_mesh_streams_no_values_that_its_rows_repeat() {
    let run = |value: &str| {
        let text = format!(
            "input n: int = 4_000_000;
             input rows: [[(int, f64)]] = tabulate(n, |i| tabulate(9, |k| (min(i + 50 * k, n - 1), {value})));
             let x = fill(n, 1.0);
             for trip in 0..100 {{ x = map(rows, |row| sum(map(row, |(j, v)| v * x[j]))); }} output first = x[0];"
        );
        on_one_thread(&text, &Profile::example())
    };
    assert!(run("0.1 * k") < 0.6 * run("random(k, i)"));
}

#[test]
fn ranks_share_a_device_only_beyond_the_number_that_are_alike() {
    let mut profile = Profile::example();
    profile.devices.push(profile.devices[0].clone());
    let plan = plan(&sweeps(8000, ""));
    let [own, shared] = ["2xopencl", "2xopencl:0"].map(|place| predict(&plan, &profile, place).phases.run);
    assert_near(own, shared / 2.0, 0.1);
    let found = Predictor::new(&plan, &[], &profile).candidates_on(2);
    assert!(found.iter().any(|candidate| candidate.placement.to_string() == "2xopencl"));
}

#[test]
fn products_hold_the_multipliers_and_sums_do_not() {
    let mut profile = Profile::example();
    profile.cpu.rates.operation_ns[Class::Product] = 10.0;
    let run = |value: &str| {
        let text = format!("input xs: [f64] = fill(100_000, 1.0); output s = sum(map(xs, |x| {value}));");
        on_one_thread(&text, &profile)
    };
    assert_near(run("(x * x + 0.3) * x"), 2e5 * 10e-9, 0.05);
    assert!(run("(x + x + 0.3) + x") < 0.1 * run("(x * x + 0.3) * x"));
}

#[test]
fn reads_within_a_short_moving_stretch_are_fetched_ahead() {
    let run = |reach: usize| {
        let text = format!(
            "input n: int = 20_000_000; input xs: [f64] = fill(n + {reach}, 1.0);
             input near: [int] = tabulate(n, |i| i + to_int({reach} * random(1, i)));
             output s = sum(map(near, |k| xs[k]));"
        );
        on_one_thread(&text, &workstation())
    };
    assert!(run(400) < 1.1 * run(1) && run(4000) > 1.2 * run(400), "{:?}", [1, 400, 4000].map(run));
}

#[test]
fn a_short_fixed_loop_has_no_jumps_and_a_check_no_message() {
    let mut profile = Profile::example();
    profile.cpu.rates.operation_ns[Class::Scalar] = 1000.0;
    let operations = |width: &str| {
        let text = format!(
            "input w: int = 4; input M: grid2<f64> = fill((50, w), 1.0); input rows: [int] = fill(100_000, 7);
             output s = sum(map(rows, |row| sum(tabulate({width}, |k| M[row, k]))));"
        );
        (on_one_thread(&text, &profile) / (1e5 * 1000e-9)).round()
    };
    // The row is read, multiplied, compared twice and checked. Then come four reads and sums, the total and a jump.
    assert_eq!(operations("4"), 15.0);
    assert!(operations("w") > 15.0);
}
