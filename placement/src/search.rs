//! Looks for the cheapest placement of each strategy that a machine allows. It is handed the function that prices
//! a placement, and tries a hundred or so at most.

use crate::placement::{Placement, UnitChoice, UnitName};

/// A mixed placement must cost this fraction less than any other to come first. Its parts wait for each other, so
/// an error in their shares can only lose time.
pub const MIXING_MARGIN: f64 = 0.05;
/// Shares are tried in steps of one in this many.
const SHARE_STEPS: usize = 100;
/// The CPU's shares that are tried first, in steps.
const COARSE_SHARES: [usize; 3] = [13, 50, 87];
/// The moves by which the best share so far is then refined. They reach every share.
const SHARE_MOVES: [usize; 5] = [12, 6, 3, 2, 1];

/// The units on offer. All nodes are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    pub nodes: usize,
    /// Of one node, as are `devices`.
    pub cores: usize,
    pub devices: usize,
    /// Those that are like the first, itself included. A bare `opencl` deals them out to the ranks of a node.
    pub twins: usize,
    pub has_ranks: bool,
}

impl Machine {
    /// What each of so many ranks has to itself.
    pub fn share_of_rank(self, ranks: usize) -> Machine {
        let local = ranks.div_ceil(self.nodes);
        let devices = if local > 1 && self.twins > 1 { 1 } else { self.devices };
        Machine { nodes: 1, cores: (self.cores / local).max(1), devices, twins: 1, has_ranks: false }
    }
}

#[derive(Clone, Debug)]
pub struct Candidate<P> {
    pub placement: Placement,
    pub price: P,
}

/// What the search minimises.
pub trait Cost {
    fn cost(&self) -> f64;
}

/// The best CPU-only, device-only, mixed and multi-rank placements, as far as `machine` has them, in the order of
/// [`rank`]. Of two that cost the same, the one with fewer workers wins. `price` may complete the placement.
pub fn search<P: Cost>(machine: &Machine, price: impl FnMut(Placement) -> Candidate<P>) -> Vec<Candidate<P>> {
    let mut search = Search { machine, price };
    let cpu = search.best(doublings(machine.cores).map(|threads| on(1, [cpu(threads)])));
    let device = search.best(search.device_sets().map(|devices| on(1, devices)));
    let mixed = device.as_ref().and_then(|device| search.mixed(&device.placement));
    let mut found = vec![cpu, device, mixed];
    if machine.has_ranks {
        found.push(search.ranks_on_cpus());
        let on_devices = search.ranks_on_devices();
        found.push(on_devices.as_ref().and_then(|devices| search.mixed(&devices.placement)));
        found.push(on_devices);
    }
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    rank(&mut found);
    found
}

/// Sorts cheapest first, but for mixed placements that lead by less than [`MIXING_MARGIN`].
pub fn rank<P: Cost>(candidates: &mut [Candidate<P>]) {
    candidates.sort_by(|a, b| a.price.cost().total_cmp(&b.price.cost()));
    if let Some(plain) = candidates.iter().position(|candidate| !is_mixed(&candidate.placement))
        && candidates[0].price.cost() > (1.0 - MIXING_MARGIN) * candidates[plain].price.cost()
    {
        candidates[..=plain].rotate_right(1);
    }
}

fn is_mixed(placement: &Placement) -> bool {
    placement.uses_opencl()
        && placement.units.iter().any(|choice| matches!(choice.unit, UnitName::Cpu { .. }))
}

struct Search<'a, F> {
    machine: &'a Machine,
    price: F,
}

impl<P: Cost, F: FnMut(Placement) -> Candidate<P>> Search<'_, F> {
    fn best(&mut self, placements: impl IntoIterator<Item = Placement>) -> Option<Candidate<P>> {
        cheapest(placements.into_iter().map(&mut self.price))
    }

    /// Each device alone, and then the first two, the first four and so on.
    fn device_sets(&self) -> impl Iterator<Item = Vec<UnitChoice>> + use<P, F> {
        let count = self.machine.devices;
        let device = move |index| UnitChoice {
            unit: UnitName::OpenCl { index: (count > 1).then_some(index) },
            share: None,
        };
        let together = doublings(count).skip(1).map(move |many| (0..many).map(device).collect());
        (0..count).map(move |index| vec![device(index)]).chain(together)
    }

    /// The CPU beside the devices of `devices`, on as many ranks.
    fn mixed(&mut self, devices: &Placement) -> Option<Candidate<P>> {
        let cores = self.machine.share_of_rank(devices.ranks).cores;
        // A device that runs on the CPU's cores does better if some are left to it.
        let mut counts = vec![cores.div_ceil(2), cores];
        counts.dedup();
        cheapest(counts.into_iter().filter_map(|threads| self.best_share(threads, devices)))
    }

    fn best_share(&mut self, threads: usize, devices: &Placement) -> Option<Candidate<P>> {
        let sharing = |steps: usize| {
            let share = |steps: usize| Some(steps as f64 / SHARE_STEPS as f64);
            let rest = share(SHARE_STEPS - steps).filter(|_| devices.units.len() == 1);
            let units = devices.units.iter().map(|&device| UnitChoice { share: rest, ..device });
            on(devices.ranks, [UnitChoice { share: share(steps), ..cpu(threads) }].into_iter().chain(units))
        };
        let mut best = self.best(COARSE_SHARES.map(sharing))?;
        for step in SHARE_MOVES {
            let at = (best.placement.shares()[0] * SHARE_STEPS as f64).round() as usize;
            let near = [at.saturating_sub(step), at + step].into_iter();
            let near = self.best(near.filter(|steps| (1..SHARE_STEPS).contains(steps)).map(sharing));
            best = cheapest([best].into_iter().chain(near))?;
        }
        Some(best)
    }

    /// Ranks spread evenly over the nodes, so several share a node only once every node has one.
    fn ranks_on_cpus(&mut self) -> Option<Candidate<P>> {
        let Machine { nodes, cores, .. } = *self.machine;
        let one_a_node = doublings(nodes).skip(1).map(|ranks| (ranks, cores));
        let several = doublings(cores.max(2)).skip(1).map(|each| (nodes * each, (cores / each).max(1)));
        self.best(one_a_node.chain(several).map(|(ranks, threads)| on(ranks, [cpu(threads)])))
    }

    fn ranks_on_devices(&mut self) -> Option<Candidate<P>> {
        let sets: Vec<_> = self.device_sets().collect();
        let spread = |ranks| sets.iter().map(move |devices| on(ranks, devices.clone()));
        let Machine { nodes, twins, .. } = *self.machine;
        let own = UnitChoice { unit: UnitName::OpenCl { index: None }, share: None };
        let one_each = (twins > 1).then(|| on(nodes * twins, [own]));
        self.best(doublings(nodes).skip(1).flat_map(spread).chain(one_each))
    }
}

fn cheapest<P: Cost>(candidates: impl IntoIterator<Item = Candidate<P>>) -> Option<Candidate<P>> {
    candidates.into_iter().min_by(|a, b| a.price.cost().total_cmp(&b.price.cost()))
}

/// The powers of two below `most`, and then `most`.
fn doublings(most: usize) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(1), move |&count| (count < most).then(|| (2 * count).min(most)))
}

fn cpu(threads: usize) -> UnitChoice {
    UnitChoice { unit: UnitName::Cpu { threads: Some(threads) }, share: None }
}

fn on(ranks: usize, units: impl IntoIterator<Item = UnitChoice>) -> Placement {
    Placement { ranks, units: units.into_iter().collect(), choices: Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::team::{Member, Team, Unit};

    impl Cost for f64 {
        fn cost(&self) -> f64 {
            *self
        }
    }

    /// A thread does one unit of work a second and a device `speed`; a further rank takes a second to start.
    fn listed_at(machine: Machine, speed: f64) -> Vec<String> {
        let time = |member: &Member| match member.unit {
            Unit::Cpu { threads } => member.share / threads as f64,
            Unit::OpenCl { .. } => member.share / speed,
        };
        let price = |placement: Placement| {
            let slowest = Team::new(&placement, 1).units.iter().map(time).fold(0.0, f64::max);
            Candidate { price: slowest + (placement.ranks - 1) as f64, placement }
        };
        search(&machine, price).iter().map(|found| found.placement.to_string()).collect()
    }

    fn listed(machine: Machine) -> Vec<String> {
        listed_at(machine, 12.0)
    }

    #[test]
    fn mixing_that_gains_little_comes_second() {
        let machine = Machine { nodes: 1, cores: 4, devices: 1, twins: 1, has_ranks: false };
        assert_eq!(listed_at(machine, 96.0), ["opencl", "cpu:4=0.04+opencl=0.96", "cpu:4"]);
    }

    #[test]
    fn a_cluster_also_lists_ranks_on_devices_and_mixed() {
        let listed = listed(Machine { nodes: 3, cores: 4, devices: 1, twins: 1, has_ranks: true });
        assert_eq!(listed[3..], ["2xcpu:4=0.25+opencl=0.75", "2xopencl", "2xcpu:4"]);
    }

    #[test]
    fn the_best_of_every_strategy_is_listed_in_order() {
        let machine = Machine { nodes: 1, cores: 4, devices: 1, twins: 1, has_ranks: true };
        assert_eq!(listed(machine), ["cpu:4=0.25+opencl=0.75", "opencl", "cpu:4", "2xcpu:2"]);
    }

    #[test]
    fn only_what_the_machine_has_is_listed() {
        assert_eq!(listed(Machine { nodes: 1, cores: 6, devices: 0, twins: 1, has_ranks: false }), ["cpu:6"]);
        assert_eq!(
            listed(Machine { nodes: 1, cores: 1, devices: 0, twins: 1, has_ranks: true }),
            ["cpu:1", "2xcpu:1"]
        );
    }
}
