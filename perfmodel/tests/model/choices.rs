//! Which placement wins, as the machine changes.

use spp_perfmodel::profile::{Link, PerClass};
use spp_perfmodel::{Bound, Predictor, Profile, Unavailable};
use spp_placement::Plan;

use crate::{CG, assert_near, plan, plan_with, predict, workstation};

const ARITHMETIC: &str = "output total = sum(tabulate(4_000_000_000, |i| sin(0.001 * i)));";

fn cg(side: usize, limit: usize) -> Plan {
    plan_with(CG, &[("A", &format!("poisson3d({side})")), ("limit", &limit.to_string())], &[])
}

fn ranking(plan: &Plan, profile: &Profile) -> Vec<String> {
    Predictor::new(plan, &[], profile).candidates().iter().map(|found| found.placement.to_string()).collect()
}

fn is_mixed(place: &str) -> bool {
    place.starts_with("cpu") && place.contains("+opencl")
}

#[test]
fn a_small_problem_stays_on_the_cpu_and_every_strategy_is_listed() {
    let places = ranking(&cg(4, 100), &workstation());
    assert_eq!((places.len(), places[0].as_str()), (4, "cpu:1"));
    assert!(places.contains(&"opencl".into()) && places.iter().any(|place| is_mixed(place)), "{places:?}");
    assert!(places.iter().any(|place| place.contains('x')), "{places:?}");
}

#[test]
fn a_large_problem_goes_to_the_gpu_unless_that_is_weak() {
    let (plan, mut profile) = (cg(200, 500), workstation());
    assert!(ranking(&plan, &profile)[0].contains("opencl"));
    profile.devices[0].rates.stream_gb_per_s = vec![(1, 1.0)].try_into().unwrap();
    assert_eq!(ranking(&plan, &profile)[0], "cpu:8");
}

#[test]
fn a_slow_link_keeps_a_large_output_on_the_cpu() {
    let (plan, mut profile) = (
        plan("output ys = tabulate(400_000_000, |i| exp(sin(cos(ln(exp(sin(0.001 * i)))))));"),
        workstation(),
    );
    assert!(ranking(&plan, &profile)[0].contains("opencl"));
    profile.devices[0].link.gb_per_s = 0.05;
    assert_eq!(ranking(&plan, &profile)[0], "cpu:8");
    assert_eq!(predict(&plan, &profile, "opencl").bound, Bound::Transfers);
}

#[test]
fn mixing_pays_where_the_units_are_comparable_but_not_where_they_are_the_same_cores() {
    let (plan, mut profile) = (plan(ARITHMETIC), workstation());
    profile.devices[0].rates.operation_ns = PerClass(profile.cpu.rates.operation_ns.0.map(|ns| ns / 7.5));
    assert_eq!(ranking(&plan, &profile)[0], "cpu:8=0.5+opencl=0.5");
    profile.devices[0].is_cpu = true;
    assert_eq!(ranking(&plan, &profile)[0], "cpu:8");
}

#[test]
fn doubling_a_latency_adds_it_once_for_each_use() {
    let (plan, profile) = (cg(16, 100), workstation());
    let mut slower = profile.clone();
    slower.devices[0].launch_us *= 2.0;
    slower.ranks.as_mut().unwrap().link.latency_us *= 2.0;
    let added =
        |place| predict(&plan, &slower, place).phases.run - predict(&plan, &profile, place).phases.run;
    assert_near(added("opencl"), 302.0 * 6e-6, 0.01);
    assert_near(added("2xcpu:1"), 102.0 * 1e-6, 0.02);
    assert_eq!(added("cpu:2"), 0.0);
}

#[test]
fn a_problem_that_fits_only_a_cluster_goes_to_ranks() {
    let mut cluster = workstation();
    let ranks = cluster.ranks.as_mut().unwrap();
    (ranks.nodes, ranks.network) = (256, Some(Link { latency_us: 2.0, gb_per_s: 12.0 }));
    cluster.cpu.memory_gb = 128.0;
    let plan = cg(2000, 1000);
    let found = Predictor::new(&plan, &[], &cluster).candidates();
    assert!(found[0].placement.ranks >= 256 && found[0].price.shortfall.is_none(), "{}", found[0].placement);
    assert!(found[1..].iter().all(|other| other.price.shortfall.is_some()));
}

#[test]
fn what_bounds_the_time_is_named() {
    let profile = workstation();
    assert_eq!(predict(&cg(200, 100), &profile, "cpu:8").bound, Bound::Memory);
    assert_eq!(predict(&plan(ARITHMETIC), &profile, "cpu:8").bound, Bound::Arithmetic);
    assert_eq!(predict(&cg(4, 10), &profile, "opencl").bound, Bound::Startup);
    let tiny =
        plan("input n: int = 500; let x = fill(n, 1.0); for k in 0..90_000 { x = x / sum(x); } output x;");
    assert_eq!(predict(&tiny, &profile, "opencl").bound, Bound::Launches);
}

#[test]
fn a_unit_that_the_profile_lacks_has_no_price() {
    let (plan, profile) = (plan(ARITHMETIC), Profile { ranks: None, ..workstation() });
    let refusal =
        |place: &str| Predictor::new(&plan, &[], &profile).predict(&place.parse().unwrap(), None).err();
    assert_eq!(refusal("opencl:1"), Some(Unavailable::Device(1)));
    assert_eq!(refusal("2xcpu"), Some(Unavailable::Ranks));
}
