//! Calibration against a bench whose timings are the model's own prices on a known machine.

use spp_perfmodel::calibrate::{Bench, DeviceFacts, Inventory, Probe, Timing, calibrate};
use spp_perfmodel::profile::{Class, Host};
use spp_perfmodel::{Predictor, Profile};

use crate::{assert_near, workstation};

struct Synthetic {
    truth: Profile,
    known: Vec<(Probe, Timing)>,
    runs: usize,
    /// One run in this many is 50 times too slow.
    spikes: usize,
    /// The seconds that each run counts against the budget.
    wall: f64,
    has_broken_device: bool,
}

impl Synthetic {
    fn new() -> Synthetic {
        let (truth, known) = (workstation(), Vec::new());
        Synthetic { truth, known, runs: 0, spikes: usize::MAX, wall: 0.01, has_broken_device: false }
    }

    fn calibrate(&mut self) -> Profile {
        let host = Host {
            processor: "invented".into(),
            cores: 8,
            caches_kib: self.truth.cpu.caches_kib.clone(),
            memory_kib: 64 << 20,
            drivers: Vec::new(),
        };
        let device = DeviceFacts {
            name: "GPU".into(),
            is_cpu: false,
            doubles: true,
            compute_units: 64,
            memory: 16 << 30,
            largest_buffer: 4 << 30,
        };
        let mut done = Vec::new();
        let inventory = Inventory { host, devices: Ok(vec![device]), ranks: Ok(()) };
        let profile = calibrate(&inventory, self, &mut |fraction, _| done.push(fraction)).unwrap();
        assert!(done.is_sorted() && done.iter().all(|fraction| (0.0..=1.0).contains(fraction)));
        assert_eq!(Profile::parse(&profile.to_toml()).as_ref(), Ok(&profile));
        profile
    }
}

impl Bench for Synthetic {
    fn run(&mut self, probe: &Probe) -> Result<Timing, String> {
        if self.has_broken_device && probe.placement.uses_opencl() {
            return Err("the driver crashed".into());
        }
        if self.known.iter().all(|(known, _)| known != probe) {
            let price =
                Predictor::new(&probe.plan(), &[], &self.truth).predict(&probe.placement, None).unwrap();
            self.known.push((
                probe.clone(),
                Timing { phases: price.phases, ledger: price.ledger, wall: self.wall },
            ));
        }
        let mut timing = self.known.iter().find(|(known, _)| known == probe).unwrap().1.clone();
        self.runs += 1;
        // Scrambled, so that the spikes do not fall on the same probe in every round.
        let is_spike = scl_lang::scalar::random(5, self.runs as i64) * (self.spikes as f64) < 1.0;
        let factor = if is_spike { 50.0 } else { 1.0 };
        let phases = &mut timing.phases;
        let steps = timing.ledger.entries.values_mut().map(|tally| &mut tally.seconds);
        steps
            .chain([&mut phases.startup, &mut phases.prepare, &mut phases.run])
            .for_each(|time| *time *= factor);
        Ok(timing)
    }
}

#[test]
fn known_parameters_are_recovered_despite_spikes() {
    let mut bench = Synthetic { spikes: 10, ..Synthetic::new() };
    let (found, truth) = (bench.calibrate(), workstation());
    let pairs = |figure: &dyn Fn(&Profile) -> f64| (figure(&found), figure(&truth));
    let mut figures = vec![
        pairs(&|p| p.cpu.launch_us),
        pairs(&|p| p.cpu.speedup),
        pairs(&|p| p.cpu.startup_s),
        pairs(&|p| p.cpu.rates.fresh_gb_per_s),
        pairs(&|p| p.cpu.rates.stream_gb_per_s.at(1e9)),
        pairs(&|p| p.cpu.rates.stream_gb_per_s.at(8e6)),
        pairs(&|p| p.cpu.rates.scattered_ns.at(1e8)),
        pairs(&|p| p.cpu.shared_stream_gb_per_s.at(1e9)),
        pairs(&|p| p.devices[0].startup_s),
        pairs(&|p| p.devices[0].launch_us),
        pairs(&|p| p.devices[0].read_back_us),
        pairs(&|p| p.devices[0].link.latency_us),
        pairs(&|p| p.devices[0].link.gb_per_s),
        pairs(&|p| p.devices[0].rates.stream_gb_per_s.at(1e9)),
        pairs(&|p| p.devices[0].rates.operation_ns[Class::Function]),
        pairs(&|p| p.ranks.unwrap().startup_s),
        pairs(&|p| p.ranks.unwrap().collective_us),
        pairs(&|p| p.ranks.unwrap().link.latency_us),
        pairs(&|p| p.ranks.unwrap().link.gb_per_s),
    ];
    figures.extend(Class::ALL.map(|class| pairs(&|p| p.cpu.rates.operation_ns[class])));
    figures.into_iter().for_each(|(found, wanted)| assert_near(found, wanted, 0.2));
}

#[test]
fn a_slow_machine_gets_one_round_and_a_broken_device_is_left_out() {
    let mut bench = Synthetic { wall: 10.0, has_broken_device: true, ..Synthetic::new() };
    let profile = bench.calibrate();
    // The few repeats are those that show the noise, and a second start of the ranks, as the first compiles.
    assert!(bench.runs <= bench.known.len() + 6);
    assert!(profile.devices.is_empty() && profile.ranks.is_some());
    assert!(
        profile.missing[0].contains("opencl:0 (GPU) is left out: the driver crashed"),
        "{:?}",
        profile.missing
    );
}
