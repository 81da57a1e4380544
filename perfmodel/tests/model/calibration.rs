//! Calibration against a bench whose timings are the model's own prices on a known machine.

use std::sync::LazyLock;

use scl_lang::scalar::random;
use spp_perfmodel::calibrate::{Bench, DeviceFacts, Inventory, Probe, Role, Survey, Timing};
use spp_perfmodel::profile::{Class, Link, Origin, Shared};
use spp_perfmodel::{Predictor, Profile, Uncompiled};
use spp_placement::host::Host;

use crate::assert_near;

/// A calibration in which one run in ten is a spike, one in three is disturbed, and all vary by up to 3%.
static NOISY: LazyLock<Survey> =
    LazyLock::new(|| Synthetic { spikes: 0.1, jitter: 0.03, disturbed: 0.33, ..Synthetic::new() }.survey());

struct Synthetic {
    truth: Profile,
    known: Vec<(Probe, Timing)>,
    runs: i64,
    most_repeats: usize,
    /// The fraction of runs that are 50 times too slow.
    spikes: f64,
    jitter: f64,
    /// The fraction that are twice too slow, because half of their time is stolen.
    disturbed: f64,
    /// The seconds that each run counts against the budget.
    wall: f64,
    has_broken_device: bool,
}

/// Unlike the first guesses of a calibration, by a different factor in each figure.
fn truth() -> Profile {
    let mut truth = Profile::example();
    let device = &mut truth.devices[0];
    for (k, rates) in [&mut truth.cpu.rates, &mut device.rates].into_iter().enumerate() {
        for class in Class::ALL {
            rates.operation_ns[class] *= 1.5 + random(k as i64, class as i64);
        }
        rates.fresh_gb_per_s *= 0.6;
    }
    device.rates.stream_gb_per_s = vec![(8192, 900.0), (131_072, 350.0)].try_into().unwrap();
    (device.launch_us, device.read_back_us, device.queued_us, device.compile_s) = (11.0, 24.0, 7.0, 0.3);
    let cpu = &mut truth.cpu;
    // The multipliers show only where they hold a pass up.
    cpu.rates.operation_ns[Class::Product] *= 2.0;
    cpu.shared.retain(|shared| shared.threads == 8);
    cpu.rates.stream_gb_per_s = vec![(32, 100.0), (16_384, 35.0), (65_536, 11.0)].try_into().unwrap();
    cpu.rates.lone_stream = 1.3.into();
    (cpu.launch_us, cpu.compile_s, cpu.shared[0].speedup, cpu.shared[0].launch_us) = (0.5, 0.11, 6.0, 3.0);
    let ranks = truth.ranks.as_mut().unwrap();
    (ranks.slowdown, ranks.fills_nodes) = (1.4, false);
    (ranks.nodes, ranks.network) = (2, Some(Link { latency_us: 40.0, gb_per_s: 0.25, efficiency: None }));
    truth
}

impl Synthetic {
    fn new() -> Synthetic {
        let (truth, known) = (truth(), Vec::new());
        Synthetic {
            truth,
            known,
            runs: 0,
            most_repeats: 0,
            spikes: 0.0,
            jitter: 0.0,
            disturbed: 0.0,
            wall: 0.01,
            has_broken_device: false,
        }
    }

    fn survey(&mut self) -> Survey {
        let host = Host {
            sockets: None,
            nodes: self.truth.ranks.as_ref().map(|ranks| ranks.nodes),
            processor: "invented".into(),
            cores: 8,
            caches_kib: self.truth.cpu.caches_kib.clone(),
            memory_kib: 64 << 20,
            limit_kib: None,
            devices: Vec::new(),
        };
        let device = DeviceFacts {
            name: "GPU".into(),
            is_cpu: self.truth.devices[0].is_cpu,
            doubles: true,
            compute_units: if self.truth.devices[0].is_cpu { 8 } else { 64 },
            memory: 16 << 30,
            largest_buffer: 4 << 30,
        };
        let mut done = Vec::new();
        let inventory = Inventory { host, devices: Ok(vec![device]), ranks: Ok(()), disk_gb_per_s: None };
        let survey = Survey::take(inventory, 18.0, self, &mut |fraction| done.push(fraction)).unwrap();
        assert!(done.is_sorted() && done.iter().all(|fraction| (0.0..=1.0).contains(fraction)));
        survey
    }

    fn price(&self, probe: &Probe) -> Timing {
        let plan = probe.plan().unwrap();
        let passes = plan.steps.iter().filter(|step| step.pass().is_some()).map(|step| step.id).collect();
        let uncompiled = match probe.role {
            Role::Compiling if probe.placement.uses_opencl() => {
                Uncompiled { cpu: Vec::new(), devices: vec![passes] }
            }
            Role::Compiling => Uncompiled { cpu: passes, devices: Vec::new() },
            _ => Uncompiled::default(),
        };
        let mut truth = self.truth.clone();
        truth.ranks.iter_mut().filter(|_| !probe.across_nodes).for_each(|ranks| ranks.nodes = 1);
        let price =
            Predictor::new(&plan, &[], &truth).compiling(uncompiled).predict(&probe.placement, None).unwrap();
        let tallies = price.ledger.entries.into_iter().collect();
        Timing { phases: price.phases, tallies, wall: self.wall, stolen: 0.0 }
    }
}

impl Bench for Synthetic {
    fn run(&mut self, probe: &Probe) -> Result<Timing, String> {
        if self.has_broken_device && probe.placement.uses_opencl() {
            return Err("the driver crashed".into());
        }
        self.most_repeats = self.most_repeats.max(probe.repeat);
        let probe = &mut probe.clone();
        probe.repeat = 1;
        if self.known.iter().all(|(known, _)| known != probe) {
            self.known.push((probe.clone(), self.price(probe)));
        }
        let mut timing = self.known.iter().find(|(known, _)| known == probe).unwrap().1.clone();
        self.runs += 1;
        // A program is new only once, so nothing can make up for a bad timing of that.
        let befalls = |seed, odds| random(seed, self.runs) < odds && probe.role != Role::Compiling;
        let is_spike = befalls(5, self.spikes);
        let factor = if is_spike { 50.0 } else { 1.0 + self.jitter * (2.0 * random(6, self.runs) - 1.0) };
        timing.stolen = if befalls(7, self.disturbed) { 0.5 } else { 0.0 };
        let (factor, phases) = (factor / (1.0 - timing.stolen), &mut timing.phases);
        let steps = timing.tallies.iter_mut().map(|(_, tally)| &mut tally.seconds);
        steps
            .chain([&mut phases.startup, &mut phases.prepare, &mut phases.run])
            .for_each(|time| *time *= factor);
        Ok(timing)
    }
}

fn all_cores(profile: &Profile) -> &Shared {
    profile.cpu.shared.last().unwrap()
}

fn network(profile: &Profile) -> &Link {
    profile.ranks.as_ref().unwrap().network.as_ref().unwrap()
}

/// Each figure with the text that gives it.
macro_rules! figures {
    ($profile:ident: $($figure:expr),* $(,)?) => {
        |$profile: &Profile| vec![$((stringify!($figure).to_owned(), $figure)),*]
    };
}

#[test]
fn known_parameters_are_recovered_despite_spikes() {
    let found = NOISY.fit().unwrap();
    assert_eq!(Profile::parse(&found.profile.to_toml()).as_ref(), Ok(&found.profile));
    assert!(found.misfit < 0.03 && found.profile.origin == Origin::Measured, "{}", found.misfit);
    let listed = figures! { p:
        p.cpu.launch_us, p.cpu.startup_s, p.cpu.compile_s, p.cpu.crowded_launch_us, p.cpu.rates.fresh_gb_per_s,
        p.cpu.rates.stream_gb_per_s.at(1e9), p.cpu.rates.stream_gb_per_s.at(8e6), p.cpu.rates.writes.elsewhere.at(1e9),
        p.cpu.rates.scattered_ns.at(1e8), p.cpu.rates.chased_ns.at(1e8),
        all_cores(p).speedup, all_cores(p).launch_us, all_cores(p).stream_gb_per_s.at(1e9),
        p.devices[0].startup_s, p.devices[0].compile_s, p.devices[0].launch_us, p.devices[0].read_back_us,
        p.devices[0].queued_us, p.devices[0].link.latency_us, p.devices[0].link.gb_per_s,
        p.devices[0].rates.stream_gb_per_s.at(1e9), p.devices[0].rates.operation_ns[Class::Function],
        p.ranks.as_ref().unwrap().startup_s, p.ranks.as_ref().unwrap().collective_us,
        p.ranks.as_ref().unwrap().link.latency_us, p.ranks.as_ref().unwrap().link.gb_per_s,
        p.ranks.as_ref().unwrap().slowdown, p.cpu.rates.lone_stream.at(1e9),
        network(p).latency_us, network(p).gb_per_s,
    };
    // These add too little to any probe on a CPU to show through the jitter.
    let shown = Class::ALL.into_iter().filter(|class| ![Class::Apart, Class::Row].contains(class));
    let classes =
        |p: &Profile| shown.clone().map(|c| (format!("{c:?}"), p.cpu.rates.operation_ns[c])).collect();
    let [found, wanted] =
        [&found.profile, &truth()].map(|profile| [listed(profile), classes(profile)].concat());
    let off: Vec<_> =
        found.iter().zip(&wanted).filter(|(found, wanted)| (found.1 / wanted.1 - 1.0).abs() > 0.15).collect();
    assert!(off.is_empty(), "{off:?}");
}

#[test]
fn what_a_device_and_a_thread_lose_to_each_other_is_told_apart() {
    let mut bench = Synthetic::new();
    let (cpu, device) = (&bench.truth.cpu, &mut bench.truth.devices[0]);
    (device.is_cpu, device.lanes, device.lane_wait_ns, device.rates) = (true, 8, 0.0, cpu.rates.clone());
    device.rates.operation_ns = cpu.rates.operation_ns.times(1.0 / 6.0);
    (device.sharing, device.sharing_us) = (1.4, 30.0);
    let found = bench.survey().fit().unwrap().profile.devices.remove(0);
    assert_near(found.sharing, 1.4, 0.05);
    assert_near(found.sharing_us, 30.0, 0.15);
}

#[test]
fn a_short_probe_is_repeated_for_about_as_long_as_its_process_takes() {
    let most_repeats = |wall| {
        let mut bench = Synthetic { wall, ..Synthetic::new() };
        bench.survey();
        bench.most_repeats
    };
    assert_eq!([1e-6, 0.05].map(most_repeats), [3, 25]);
}

#[test]
fn the_noise_and_the_spikes_are_reported() {
    let noise = NOISY.noise();
    assert!((0.01..0.04).contains(&noise.usual), "{noise:?}");
    assert!(
        (0.06..0.14).contains(&(noise.spikes as f64 / (noise.runs - noise.disturbed) as f64)),
        "{noise:?}"
    );
    assert!((0.28..0.38).contains(&(noise.disturbed as f64 / noise.runs as f64)), "{noise:?}");
}

#[test]
fn a_profile_that_no_longer_fits_is_found_out() {
    let mut old = truth();
    old.cpu.rates.operation_ns = old.cpu.rates.operation_ns.times(0.5);
    let stale = |profile| -> Vec<_> {
        let drifts = NOISY.drift_from(profile).into_iter();
        drifts
            .filter(|drift| drift.is_stale())
            .map(|drift| format!("{} {}", drift.place, drift.work))
            .collect()
    };
    assert_eq!(stale(&old), [1, 8, 4, 2].map(|threads| format!("cpu:{threads} arithmetic")));
}

#[test]
fn a_slow_machine_gets_one_round_and_a_broken_device_is_left_out() {
    let mut bench = Synthetic { wall: 10.0, has_broken_device: true, ..Synthetic::new() };
    let profile = bench.survey().fit().unwrap().profile;
    // The few repeats are those that show the noise.
    assert!((bench.runs as usize) < 2 * bench.known.len());
    assert!(profile.devices.is_empty() && profile.ranks.is_some());
    assert!(
        profile.missing[0].contains("opencl:0 (GPU) is left out: the driver crashed"),
        "{:?}",
        profile.missing
    );
}
