//! Solves for the figures of a profile, unit by unit, from the timings of a survey.

use spp_placement::ledger::Activity;
use spp_placement::plan::StepKind;

use super::fit::{rounded, typical, usual, usual_with_new_pages};
use super::kernels::Evidence;
use super::probes::{Role, Subject};
use super::survey::{Series, Survey};
use super::{Calibration, DeviceFacts, Error, Timing};
use crate::operations::Class;
use crate::profile::{Cpu, Curve, Device, GIGA, LANES_PER_UNIT, Link, MICRO, Origin, Profile, Ranks, Rates};
use crate::{Phases, Predictor, Uncompiled};

/// No part of a time is taken to be less than this fraction of it, however much of it noise gives to the rest.
const LEAST_PART: f64 = 0.1;

impl Survey {
    /// The profile whose predictions come closest to these timings. A device or a launcher that failed is left out,
    /// and [`Profile::missing`] says why.
    pub fn fit(&self) -> Result<Calibration, Error> {
        if self.of(Subject::Threads(1), Role::Arithmetic).next().is_none() {
            return Err(Error("there are no timings of the CPU".into()));
        }
        let mut fitter = Fitter { survey: self, profile: self.first_guess(), errors: Vec::new() };
        fitter.cpu();
        fitter.ranks();
        fitter.devices();
        let Fitter { profile, errors, .. } = fitter;
        profile.check().map_err(Error)?;
        Ok(Calibration { profile, misfit: typical(errors.iter().map(|error| error.abs().exp_m1())) })
    }

    fn first_guess(&self) -> Profile {
        let (inventory, host) = (&self.inventory, &self.inventory.host);
        Profile {
            format: Profile::FORMAT,
            name: host.processor.clone(),
            origin: Origin::Measured,
            measured_on_day: Some(self.day),
            fingerprint: host.fingerprint(inventory.ranks.is_ok()),
            noise: rounded(self.noise().usual),
            missing: inventory.devices.as_ref().err().cloned().into_iter().collect(),
            cpu: Cpu {
                cores: host.cores,
                sockets: host.sockets.filter(|&sockets| sockets > 1),
                caches_kib: host.caches_kib.clone(),
                memory_gb: rounded(host.memory_kib as f64 * 1024.0 / GIGA),
                disk_gb_per_s: inventory.disk_gb_per_s.map(rounded),
                shared: Vec::new(),
                ..Profile::example().cpu
            },
            devices: Vec::new(),
            ranks: None,
            errors: Default::default(),
        }
    }
}

struct Fitter<'a> {
    survey: &'a Survey,
    profile: Profile,
    /// Of the kernels of every unit so far.
    errors: Vec<f64>,
}

impl Fitter<'_> {
    fn cpu(&mut self) {
        let one = Subject::Threads(1);
        let evidence = Evidence::of(self.survey, &self.profile, one);
        evidence.fit_one_thread(&mut self.profile.cpu);
        self.errors.extend(evidence.errors_on_cpu(&self.profile.cpu));
        self.profile.cpu.startup_s = rounded(self.startup(one));
        self.solve(one, Role::Compiling, |profile, seconds| profile.cpu.compile_s = seconds);
        self.solve(one, Role::Fresh, |profile, ns| profile.cpu.rates.fresh_gb_per_s = rounded(1.0 / ns));
        let cores = self.profile.cpu.cores;
        for threads in 2..=cores {
            let subject = Subject::Threads(threads);
            if [Role::Memory, Role::Arithmetic, Role::Launches, Role::Meetings]
                .iter()
                .all(|&role| self.survey.of(subject, role).next().is_some())
            {
                let evidence = Evidence::of(self.survey, &self.profile, subject);
                evidence.fit_threads(&mut self.profile.cpu, threads);
                self.errors.extend(evidence.errors_on_cpu(&self.profile.cpu));
                let alone = self.profile.cpu.rates.fresh_gb_per_s;
                let last = self.profile.cpu.shared.len() - 1;
                self.solve(subject, Role::Fresh, |profile, ns| {
                    profile.cpu.shared[last].fresh_gb_per_s = Some(rounded(1.0 / ns));
                });
                // Its timings are too erratic to show more than where between these it lies.
                if let Some(rate) = &mut self.profile.cpu.shared[last].fresh_gb_per_s {
                    *rate = rounded(rate.clamp(alone, alone * threads as f64));
                }
            }
        }
        self.solve(Subject::Threads(2 * cores), Role::Launches, |profile, us| {
            profile.cpu.crowded_launch_us = us
        });
        let cpu = &mut self.profile.cpu;
        cpu.crowded_launch_us = cpu.crowded_launch_us.max(rounded(cpu.launch(cores) / MICRO));
    }

    fn ranks(&mut self) {
        let failure = self.survey.failure(Subject::Ranks).map(|why| left_out("MPI", why));
        if let Some(why) = self.survey.inventory.ranks.clone().err().or(failure) {
            return self.profile.missing.push(why);
        }
        let series = || self.survey.of(Subject::Ranks, Role::Messages);
        let across = || self.survey.of(Subject::Network, Role::Messages);
        let broken = self.survey.failure(Subject::Network).map(|why| left_out("The network", why));
        let nodes =
            self.survey.inventory.host.nodes.filter(|_| broken.is_none() && across().next().is_some());
        let farthest = if nodes.is_some() { Subject::Network } else { Subject::Ranks };
        self.profile.missing.extend(broken);
        self.profile.ranks = Some(Ranks {
            nodes: nodes.unwrap_or(1),
            fills_nodes: false,
            startup_s: rounded((self.startup(farthest) - self.profile.cpu.startup_s).max(0.0)),
            collective_us: rounded(collective(series()) / MICRO),
            slowdown: 1.0,
            link: link(series(), Activity::Exchange, 2.0, 0.0),
            network: nodes.map(|_| link(across(), Activity::Exchange, 2.0, collective(across()))),
        });
        self.solve(farthest, Role::Lockstep, |profile, factor| {
            profile.ranks.iter_mut().for_each(|ranks| ranks.slowdown = factor.max(1.0))
        });
    }

    fn devices(&mut self) {
        let all = self.survey.inventory.devices.as_deref().unwrap_or_default();
        for (index, facts) in all.iter().enumerate() {
            let failure = match facts.doubles {
                true => self.survey.failure(Subject::Device(index)),
                false => Some("it has no f64, which the probes need"),
            };
            if let Some(why) = failure {
                // Devices go by their position, so none can follow a gap.
                return self.profile.missing.push(left_out(&format!("opencl:{index} ({})", facts.name), why));
            }
            match all[..index].iter().position(|other| other == facts) {
                Some(twin) => self.profile.devices.push(self.profile.devices[twin].clone()),
                None => self.device(index, facts),
            }
        }
    }

    fn device(&mut self, index: usize, facts: &DeviceFacts) {
        let subject = Subject::Device(index);
        self.profile.devices.push(Device {
            startup_s: rounded((self.startup(subject) - self.profile.cpu.startup_s).max(0.0)),
            link: link(self.survey.of(subject, Role::Transfers), Activity::Transfer, 1.0, 0.0),
            ..first_guess(facts, &self.profile.cpu)
        });
        let evidence = Evidence::of(self.survey, &self.profile, subject);
        evidence.fit_device(&mut self.profile.devices[index]);
        self.errors.extend(evidence.errors_on_device(&self.profile.devices[index]));
        self.solve(subject, Role::ReadBacks, |profile, us| profile.devices[index].read_back_us = us);
        self.solve(subject, Role::Reductions, |profile, us| profile.devices[index].queued_us = us);
        // Each of these two adds to the time of the other's probe.
        for _ in 0..3 {
            self.solve(subject, Role::Sharing, |profile, factor| {
                profile.devices[index].sharing = factor.max(1.0)
            });
            self.solve(subject, Role::Jostling, |profile, us| profile.devices[index].sharing_us = us);
        }
        self.solve(subject, Role::Compiling, |profile, seconds| profile.devices[index].compile_s = seconds);
        self.solve(subject, Role::Fresh, |profile, ns| {
            profile.devices[index].rates.fresh_gb_per_s = rounded(1.0 / ns)
        });
    }

    /// With its kernels compiled, as they are in most runs of its probes.
    fn startup(&self, subject: Subject) -> f64 {
        let own = self.survey.series.iter().filter(|series| series.probe.subject() == subject);
        typical(own.flat_map(|series| &series.timings).map(|timing| timing.phases.startup))
    }

    /// Sets the one figure that a probe is there for, with which its predicted time rises in a straight line.
    fn solve(&mut self, subject: Subject, role: Role, set: impl Fn(&mut Profile, f64)) {
        let Some(series) = self.survey.of(subject, role).next() else { return };
        let Some(plan) = series.probe.plan() else { return };
        let phase = |phases: &Phases| if role == Role::Compiling { phases.startup } else { phases.run };
        let compiled =
            plan.steps.iter().filter(|step| matches!(step.kind, StepKind::Pass(_))).map(|step| step.id);
        let uncompiled = match subject {
            Subject::Device(index) => {
                Uncompiled { cpu: Vec::new(), devices: vec![compiled.collect(); index + 1] }
            }
            _ => Uncompiled { cpu: compiled.collect(), devices: Vec::new() },
        };
        let [at_one, at_two] = [1.0, 2.0].map(|figure| {
            let mut profile = self.profile.clone();
            set(&mut profile, figure);
            Predictor::new(&plan, &[], &profile)
                .compiling(uncompiled.clone())
                .predict(&series.probe.placement, None)
                .map_or(0.0, |price| phase(&price.phases))
        });
        let times = Timing::calmest(&series.timings).map(|timing| phase(&timing.phases));
        let measured = if role == Role::Fresh { usual_with_new_pages(times) } else { usual(times) };
        let slope = at_two - at_one;
        if slope > 0.0 && measured > 0.0 {
            set(&mut self.profile, rounded((measured - (at_one - slope)).max(LEAST_PART * measured) / slope));
        }
    }
}

fn first_guess(facts: &DeviceFacts, cpu: &Cpu) -> Device {
    let (mut guess, units) = (Profile::example().devices.swap_remove(0), facts.compute_units.max(1));
    if facts.is_cpu {
        (guess.rates, guess.lane_wait_ns) = (on_all_cores(cpu), 0.0);
        guess.rates.operation_ns[Class::Masked] = guess.rates.operation_ns[Class::Scalar];
        [Class::Tiled, Class::Sort, Class::DirectSort, Class::Group]
            .into_iter()
            .for_each(|class| guess.rates.operation_ns[class] = 0.0);
    }
    Device {
        name: facts.name.clone(),
        is_cpu: facts.is_cpu,
        doubles: facts.doubles,
        lanes: if facts.is_cpu { units } else { units.saturating_mul(LANES_PER_UNIT) },
        memory_gb: rounded(facts.memory.max(1) as f64 / GIGA),
        largest_buffer_gb: rounded(facts.largest_buffer.max(1) as f64 / GIGA),
        ..guess
    }
}

/// The rates of the most threads that were measured, as those of one unit.
fn on_all_cores(cpu: &Cpu) -> Rates {
    let (one, Some(shared)) = (cpu.rates.clone(), cpu.shared.last().cloned()) else {
        return cpu.rates.clone();
    };
    let divided = |curve: &Curve| curve.map(|ns| rounded(ns / shared.speedup));
    Rates {
        stream_gb_per_s: shared.stream_gb_per_s,
        writes: shared.writes.unwrap_or(one.writes),
        scattered_ns: shared.scattered_ns.unwrap_or_else(|| divided(&one.scattered_ns)),
        chased_ns: divided(&one.chased_ns),
        operation_ns: one.operation_ns.times(1.0 / shared.speedup),
        ..one
    }
}

/// The seconds of a reduction between two ranks.
fn collective<'a>(series: impl Iterator<Item = &'a Series>) -> f64 {
    let collectives = series.flat_map(|series| series.entries(Activity::Collective));
    typical(collectives.filter(|(_, [calls, ..])| *calls > 400.0).map(|(_, [.., seconds])| seconds))
}

/// The latency is that of the shortest message, but no less than the seconds of an `empty` one. Each longer one gives
/// the rate at its size. `senders` is the number of parts whose bytes the ledger adds up.
fn link<'a>(series: impl Iterator<Item = &'a Series>, activity: Activity, senders: f64, empty: f64) -> Link {
    let message = |series: &Series| {
        let often: Vec<_> = series.entries(activity).filter(|(_, [calls, ..])| *calls > 2.0).collect();
        let mean = |k: usize| often.iter().map(|(_, figures)| figures[k]).sum::<f64>() / often.len() as f64;
        Some((mean(1) / senders, mean(2))).filter(|&(bytes, seconds)| bytes > 0.0 && seconds > 0.0)
    };
    let mut messages: Vec<(f64, f64)> = series.filter_map(message).collect();
    messages.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rate = |(bytes, seconds): (f64, f64), latency: f64| {
        bytes / (seconds - latency).max(LEAST_PART * seconds) / GIGA
    };
    let shortest = messages.first().copied().unwrap_or_default();
    let rates = messages.iter().skip(1).map(|&message| rate(message, shortest.1));
    let gb_per_s = rates.reduce(f64::max).unwrap_or(1.0);
    let latency = (shortest.1 - shortest.0 / (gb_per_s * GIGA)).max(LEAST_PART * shortest.1).max(empty);
    let efficiency = |&message: &(f64, f64)| {
        ((message.0 / 1024.0).ceil() as u64, rounded(rate(message, latency) / gb_per_s))
    };
    let efficiency = Curve::try_from(messages.iter().skip(1).map(efficiency).collect::<Vec<_>>()).ok();
    Link { latency_us: rounded(latency / MICRO), gb_per_s: rounded(gb_per_s), efficiency }
}

fn left_out(what: &str, why: &str) -> String {
    format!("{what} is left out: {}; `spp calibrate` tries it again", why.lines().next().unwrap_or_default())
}
