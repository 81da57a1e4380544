//! Fits the rates of a unit, so that the model's own formulas give the times that the probes' kernels took.

use scl_lang::tree::UnitKind;
use spp_placement::ledger::Activity;

use super::fit::{adjust, typical};
use super::probes::{Role, Subject};
use super::survey::Survey;
use crate::operations::Class;
use crate::price::{Demand, demands};
use crate::profile::{Cpu, Curve, Device, MICRO, Profile, Rates, Shared, Writes};

/// A size that seems slower than a larger one was disturbed. This is what that counts for in a fit, beside a timing.
const IMPLAUSIBLE: f64 = 1.5;
/// The same for any step from one size to the next in the cost of writing, which few timings settle.
const UNEVEN: f64 = 0.15;

/// One kernel of one probe.
pub struct Kernel {
    demand: Demand,
    threads: usize,
    /// Of one call, with its launch.
    seconds: f64,
}

/// The kernels that ran on a unit, and the bytes of the arrays in its memory probes.
pub struct Evidence {
    kernels: Vec<Kernel>,
    sizes: Vec<f64>,
}

impl Evidence {
    /// `profile` has the units of the survey, at any speed.
    pub fn of(survey: &Survey, profile: &Profile, subject: Subject) -> Evidence {
        let untimed = untimed_part(
            survey,
            if let Subject::Device(_) = subject { subject } else { Subject::Threads(1) },
        );
        let mut kernels = Vec::new();
        for series in [Role::Launches, Role::Meetings, Role::Reductions, Role::Memory, Role::Arithmetic]
            .iter()
            .flat_map(|&role| survey.of(subject, role))
        {
            let Some(plan) = series.probe.plan() else { continue };
            let mut demands = demands(&plan, profile, &series.probe.placement);
            for (entry, [calls, _, seconds]) in series.entries(Activity::Kernel) {
                let Some((demand, threads)) = demands.remove(&entry.step) else { continue };
                // Other kernels that run once only set the probe up.
                let whole_steps = [Class::Sort, Class::DirectSort, Class::Group];
                let is_probed =
                    calls > 1.0 || whole_steps.iter().any(|&class| demand.operations[class] > 0.0);
                let is_on_subject = match subject {
                    Subject::Threads(wanted) => wanted == threads,
                    _ => entry.unit == UnitKind::OpenCl,
                };
                if is_probed && is_on_subject && seconds > 0.0 {
                    // Threads that follow a loop time all of each pass.
                    let is_whole = demand.is_persistent && entry.unit == UnitKind::Cpu;
                    kernels.push(Kernel {
                        demand,
                        threads,
                        seconds: seconds + if is_whole { 0.0 } else { untimed },
                    });
                }
            }
        }
        Evidence {
            kernels,
            sizes: survey.of(subject, Role::Memory).map(|series| series.probe.array_bytes()).collect(),
        }
    }

    /// The logarithm of each kernel's predicted time over its measured one.
    pub fn errors_on_cpu(&self, cpu: &Cpu) -> Vec<f64> {
        self.errors(|&Kernel { ref demand, threads, .. }| {
            let start = if demand.is_persistent { cpu.meeting(threads) } else { cpu.launch(threads) };
            start + cpu.kernel(demand, threads, 1).seconds
        })
    }

    pub fn errors_on_device(&self, device: &Device) -> Vec<f64> {
        self.errors(|kernel| device.launch_us * MICRO + device.kernel(&kernel.demand, 1).seconds)
    }

    pub fn fit_one_thread(&self, cpu: &mut Cpu) {
        self.resample(&mut cpu.rates);
        scale_first(cpu, |cpu| &mut cpu.rates, |cpu| self.errors_on_cpu(cpu));
        adjust(
            cpu,
            |cpu| {
                rate_figures(&mut cpu.rates)
                    .chain([&mut cpu.launch_us, &mut cpu.queued_us, &mut cpu.reduce_us])
                    .collect()
            },
            |cpu| [self.errors_on_cpu(cpu), roughness(&cpu.rates)].concat(),
        );
    }

    /// Adds the figures of `threads` threads, which are more than any that `cpu` has.
    pub fn fit_threads(&self, cpu: &mut Cpu, threads: usize) {
        let (rates, count) = (&cpu.rates, threads as f64);
        cpu.shared.push(Shared {
            threads,
            speedup: count,
            launch_us: cpu.launch_us + 1.0,
            queued_us: cpu.queued_us + 0.5,
            append_ns: rates.operation_ns[Class::Append],
            bucket_ns: rates.operation_ns[Class::Group],
            stream_gb_per_s: rates.stream_gb_per_s.resampled(self.working_sets()).map(|rate| rate * count),
            writes: Some(self.resampled(&rates.writes)),
            scattered_ns: Some(rates.scattered_ns.resampled(self.sizes.iter().copied()).map(|ns| ns / count)),
            fresh_gb_per_s: None,
        });
        adjust(
            cpu,
            |cpu| cpu.shared.last_mut().map(shared_figures).unwrap_or_default(),
            |cpu| {
                self.errors_on_cpu(cpu)
                    .into_iter()
                    .chain(cpu.shared.last().into_iter().flat_map(shared_roughness))
                    .collect()
            },
        );
        if let Some(shared) = cpu.shared.last_mut() {
            // Any other process takes a core from a probe that needs them all, but threads are no slower together.
            shared.speedup = shared.speedup.clamp(1.0, count);
        }
    }

    pub fn fit_device(&self, device: &mut Device) {
        if !device.is_cpu {
            self.resample(&mut device.rates);
            scale_first(device, |device| &mut device.rates, |device| self.errors_on_device(device));
        }
        let with_lanes = |(device, lanes): &(Device, f64)| Device {
            lanes: (lanes.round() as usize).max(1),
            ..device.clone()
        };
        let mut model = (device.clone(), device.lanes as f64);
        adjust(&mut model, device_figures, |model| {
            [self.errors_on_device(&with_lanes(model)), roughness(&model.0.rates)].concat()
        });
        *device = with_lanes(&model);
    }

    fn errors(&self, predict: impl Fn(&Kernel) -> f64) -> Vec<f64> {
        self.kernels.iter().map(|kernel| (predict(kernel) / kernel.seconds).ln()).collect()
    }

    /// A stream goes over two arrays.
    fn working_sets(&self) -> impl Iterator<Item = f64> {
        self.sizes.iter().map(|bytes| 2.0 * bytes)
    }

    /// Gives each curve a point for each probe.
    fn resample(&self, rates: &mut Rates) {
        rates.stream_gb_per_s = rates.stream_gb_per_s.resampled(self.working_sets());
        rates.writes = self.resampled(&rates.writes);
        rates.lone_stream = rates.lone_stream.resampled(self.sizes.iter().copied());
        for curve in [&mut rates.scattered_ns, &mut rates.chased_ns] {
            *curve = curve.resampled(self.sizes.iter().copied());
        }
    }

    fn resampled(&self, writes: &Writes) -> Writes {
        let [in_place, elsewhere] =
            [&writes.in_place, &writes.elsewhere].map(|curve| curve.resampled(self.working_sets()));
        Writes { in_place, elsewhere }
    }
}

/// What a step takes beyond the time that the ledger gives its kernel.
fn untimed_part(survey: &Survey, subject: Subject) -> f64 {
    typical(survey.of(subject, Role::Launches).map(|series| {
        let kernels =
            series.entries(Activity::Kernel).map(|(_, [calls, _, seconds])| (calls, calls * seconds));
        let (calls, seconds) = kernels.fold((0.0, 0.0), |(a, b), (calls, seconds)| (a + calls, b + seconds));
        (series.typical(|timing| timing.phases.run) - seconds).max(0.0) / f64::max(calls, 1.0)
    }))
}

/// Brings the first guesses near, by one factor for all arithmetic and one for all memory.
fn scale_first<M: Clone>(model: &mut M, rates: fn(&mut M) -> &mut Rates, errors: impl Fn(&M) -> Vec<f64>) {
    let scaled = |&[arithmetic, memory]: &[f64; 2]| {
        let mut model = model.clone();
        let rates = rates(&mut model);
        rates.operation_ns = rates.operation_ns.times(arithmetic);
        rates.stream_gb_per_s = rates.stream_gb_per_s.map(|rate| rate / memory);
        rates.scattered_ns = rates.scattered_ns.map(|ns| ns * memory);
        rates.chased_ns = rates.chased_ns.map(|ns| ns * memory);
        model
    };
    let mut factors = [1.0; 2];
    adjust(&mut factors, |factors| factors.iter_mut().collect(), |factors| errors(&scaled(factors)));
    *model = scaled(&factors);
}

fn rate_figures(rates: &mut Rates) -> impl Iterator<Item = &mut f64> {
    let curves =
        [&mut rates.stream_gb_per_s, &mut rates.lone_stream, &mut rates.scattered_ns, &mut rates.chased_ns];
    curves
        .into_iter()
        .flat_map(Curve::figures_mut)
        .chain(write_figures(&mut rates.writes))
        .chain(&mut rates.operation_ns.0)
        .chain([&mut rates.branches_learnt])
}

fn shared_figures(shared: &mut Shared) -> Vec<&mut f64> {
    let curves = [&mut shared.stream_gb_per_s]
        .into_iter()
        .chain(&mut shared.scattered_ns)
        .flat_map(Curve::figures_mut);
    let writes = shared.writes.iter_mut().flat_map(write_figures);
    curves
        .chain(writes)
        .chain([
            &mut shared.speedup,
            &mut shared.launch_us,
            &mut shared.queued_us,
            &mut shared.append_ns,
            &mut shared.bucket_ns,
        ])
        .collect()
}

/// A device that is the CPU has its cores for lanes, and its memory, which the CPU's own probes show better.
fn device_figures((device, lanes): &mut (Device, f64)) -> Vec<&mut f64> {
    let own = [&mut device.launch_us, &mut device.reduce_us, &mut device.lane_wait_ns].into_iter();
    let rates = &mut device.rates;
    match device.is_cpu {
        true => own.chain(&mut rates.operation_ns.0).chain([&mut rates.branches_learnt]).collect(),
        false => own.chain(rate_figures(rates)).chain([lanes]).collect(),
    }
}

fn write_figures(writes: &mut Writes) -> impl Iterator<Item = &mut f64> {
    writes.in_place.figures_mut().chain(writes.elsewhere.figures_mut())
}

/// Errors for the steps that its curves should not have.
fn roughness(rates: &Rates) -> Vec<f64> {
    let stalls = [&rates.scattered_ns, &rates.chased_ns].into_iter().flat_map(|ns| gains(ns, -1.0));
    let weights = unevenness(&rates.writes).chain(rises(&rates.lone_stream).map(|rise| UNEVEN * rise));
    gains(&rates.stream_gb_per_s, 1.0).chain(stalls).chain(weights).collect()
}

fn shared_roughness(shared: &Shared) -> impl Iterator<Item = f64> {
    let stalls = shared.scattered_ns.iter().flat_map(|ns| gains(ns, -1.0));
    gains(&shared.stream_gb_per_s, 1.0).chain(stalls).chain(shared.writes.iter().flat_map(unevenness))
}

/// For each size, by how much the next is faster. The figures of `curve` rise with the speed if `sign` is 1.
fn gains(curve: &Curve, sign: f64) -> impl Iterator<Item = f64> {
    rises(curve).map(move |rise| IMPLAUSIBLE * (sign * rise).max(0.0))
}

fn unevenness(writes: &Writes) -> impl Iterator<Item = f64> {
    rises(&writes.in_place).chain(rises(&writes.elsewhere)).map(|rise| UNEVEN * rise)
}

fn rises(curve: &Curve) -> impl Iterator<Item = f64> {
    curve.figures().zip(curve.figures().skip(1)).map(|(own, larger)| (larger / own).ln())
}
