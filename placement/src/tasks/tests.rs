use super::*;
use crate::team::Team;

const PLAIN: Load = Load { weight: 1.0, divisible: false, pinned: false, replicated: false };

fn team(text: &str) -> Team {
    Team::new(&text.parse().unwrap(), 4)
}

fn loads(weights: &[f64]) -> Vec<Load> {
    weights.iter().map(|&weight| PLAIN.weighing(weight)).collect()
}

/// Each subteam that runs tasks in turn, as its workers and those tasks.
fn leaves(team: &Team, schedule: &Schedule) -> Vec<(usize, Vec<usize>)> {
    match schedule {
        Schedule::InTurn(tasks) => vec![(team.workers(), tasks.clone())],
        Schedule::Apart(_, subteams) => {
            subteams.iter().flat_map(|sub| leaves(&sub.team, &sub.schedule)).collect()
        }
    }
}

fn scheduled(team: &Team, weights: &[f64]) -> Vec<(usize, Vec<usize>)> {
    leaves(team, &Schedule::new(team, &loads(weights), false))
}

/// Each segment's stages, replicas and workers in a replica.
fn laid(place: &str, loads: &[Load]) -> Vec<(usize, usize, usize)> {
    let segments = Pipeline::new(&team(place), loads).segments.into_iter();
    segments.map(|segment| (segment.stages.len(), segment.replicas, segment.team.workers())).collect()
}

#[test]
fn subteams_are_sized_to_their_loads() {
    assert_eq!(scheduled(&team("cpu:8"), &[1.0, 3.0]), [(2, vec![0]), (6, vec![1])]);
    assert_eq!(scheduled(&team("cpu:3"), &[f64::NAN, f64::INFINITY]), [(1, vec![0]), (2, vec![1])]);
    assert_eq!(scheduled(&team("cpu:3"), &[1.0, 9.0, 1.0, 1.0]), [(1, vec![0, 2, 3]), (2, vec![1])]);
}

#[test]
fn tasks_that_share_a_rank_share_out_its_threads() {
    let expected = [(4, vec![0]), (3, vec![1]), (1, vec![2])];
    assert_eq!(scheduled(&team("2xcpu:4"), &[4.0, 3.0, 1.0]), expected);
}

#[test]
fn a_subteam_keeps_to_its_node_unless_that_costs_balance() {
    let cluster = Team { nodes: 2, ..team("16xcpu:1") };
    assert_eq!(scheduled(&cluster, &[9.0, 7.0]), [(8, vec![0]), (8, vec![1])]);
    assert_eq!(scheduled(&cluster, &[3.0, 1.0]), [(12, vec![0]), (4, vec![1])]);
}

#[test]
fn every_task_runs_once_and_every_worker_has_one() {
    for place in ["cpu:1", "cpu:5", "3xcpu:1", "3xcpu:2"] {
        for count in 1..40 {
            let weights: Vec<f64> = (0..count).map(|k| f64::from(k * k * k % 101)).collect();
            let (workers, tasks): (Vec<_>, Vec<_>) = scheduled(&team(place), &weights).into_iter().unzip();
            let mut tasks = tasks.concat();
            tasks.sort_unstable();
            assert!(tasks.into_iter().eq(0..count as usize));
            assert_eq!(workers.iter().sum::<usize>(), team(place).workers());
        }
    }
}

#[test]
fn a_recursion_waits_for_a_level_that_balances() {
    let in_turn = |place, weights: &[f64]| {
        matches!(Schedule::new(&team(place), &loads(weights), true), Schedule::InTurn(_))
    };
    assert!(in_turn("cpu:2", &[7.0, 3.0]));
    assert!(!in_turn("cpu:2", &[5.5, 4.5]) && !in_turn("cpu:3", &[1.0, 1.0]));
}

#[test]
fn a_pinned_task_has_the_device_to_itself() {
    let both = team("cpu:2+opencl");
    let Schedule::Apart(_, subteams) = Schedule::new(&both, &[PLAIN, Load { pinned: true, ..PLAIN }], false)
    else {
        panic!("they run in turn")
    };
    let found: Vec<_> = subteams.iter().map(|sub| (sub.team.has_device(), sub.schedule.tasks())).collect();
    assert_eq!(found, [(true, vec![1]), (false, vec![0])]);
}

#[test]
fn stages_join_where_workers_are_short() {
    assert_eq!(laid("cpu:2", &loads(&[1.0, 1.0])), [(1, 1, 1); 2]);
    assert_eq!(laid("2xcpu:1", &loads(&[3.0, 1.0, 1.0, 1.0])), [(1, 1, 1), (3, 1, 1)]);
}

#[test]
fn spare_workers_replicate_a_farm_and_widen_a_map() {
    let (farm, map) = (Load { replicated: true, ..PLAIN.weighing(4.0) }, Load { divisible: true, ..PLAIN });
    assert_eq!(laid("cpu:6", &[PLAIN, farm, PLAIN]), [(1, 1, 1), (1, 4, 1), (1, 1, 1)]);
    assert_eq!(laid("cpu:4", &[PLAIN, map.weighing(2.0)]), [(1, 1, 1), (1, 1, 3)]);
    assert!(Pipeline::new(&team("cpu:2"), &[PLAIN, farm, PLAIN]).is_farm());
}

#[test]
fn a_pinned_stage_runs_beside_the_threads() {
    let pipeline = Pipeline::new(&team("cpu:1+opencl"), &[PLAIN, Load { pinned: true, ..PLAIN }, PLAIN]);
    let devices: Vec<bool> = pipeline.segments.iter().map(|segment| segment.team.has_device()).collect();
    assert_eq!(devices, [false, true, false]);
}
