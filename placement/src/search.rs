//! Looks for the cheapest placement of each strategy that a machine allows. It is handed the function that prices
//! a placement, and tries a few dozen at most.

use crate::placement::{Placement, UnitChoice, UnitName};

/// Shares are tried in steps of one in this many.
const SHARE_STEPS: usize = 20;
/// The CPU's shares that are tried first, in steps.
const COARSE_SHARES: [usize; 3] = [4, 10, 16];
/// The moves by which the best share so far is then refined.
const SHARE_MOVES: [usize; 3] = [3, 2, 1];

/// The units on offer. All nodes are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Machine {
    pub nodes: usize,
    /// Of one node, as are `devices`.
    pub cores: usize,
    pub devices: usize,
    pub has_ranks: bool,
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

/// The best CPU-only, device-only, mixed and multi-rank placement, as far as `machine` has them, cheapest first.
/// Of two that cost the same, the one with fewer workers wins.
pub fn search<P: Cost>(machine: &Machine, price: impl FnMut(&Placement) -> P) -> Vec<Candidate<P>> {
    let mut search = Search { machine, price };
    let cpu = search.best(doublings(machine.cores).map(|threads| on(1, [cpu(threads)])));
    let device = search.best(search.device_sets().map(|devices| on(1, devices)));
    let mut found: Vec<_> = [cpu, device, search.mixed(), search.ranked()].into_iter().flatten().collect();
    rank(&mut found);
    found
}

/// Sorts cheapest first.
pub fn rank<P: Cost>(candidates: &mut [Candidate<P>]) {
    candidates.sort_by(|a, b| a.price.cost().total_cmp(&b.price.cost()));
}

struct Search<'a, F> {
    machine: &'a Machine,
    price: F,
}

impl<P: Cost, F: FnMut(&Placement) -> P> Search<'_, F> {
    fn best(&mut self, placements: impl IntoIterator<Item = Placement>) -> Option<Candidate<P>> {
        let priced = |placement| Candidate { price: (self.price)(&placement), placement };
        cheapest(placements.into_iter().map(priced))
    }

    /// Each device alone, and then all together.
    fn device_sets(&self) -> impl Iterator<Item = Vec<UnitChoice>> + use<P, F> {
        let count = self.machine.devices;
        let device = move |index| UnitChoice {
            unit: UnitName::OpenCl { index: (count > 1).then_some(index) },
            share: None,
        };
        let together = (count > 1).then(|| (0..count).map(device).collect());
        (0..count).map(move |index| vec![device(index)]).chain(together)
    }

    fn mixed(&mut self) -> Option<Candidate<P>> {
        let cores = self.machine.cores;
        // A device that runs on the CPU's cores does better if some are left to it.
        let mut counts = vec![cores.div_ceil(2), cores];
        counts.dedup();
        let mut found = Vec::new();
        for devices in self.device_sets() {
            found.extend(counts.iter().filter_map(|&threads| self.best_share(threads, &devices)));
        }
        cheapest(found)
    }

    fn best_share(&mut self, threads: usize, devices: &[UnitChoice]) -> Option<Candidate<P>> {
        let sharing = |steps: usize| {
            let share = |steps: usize| Some(steps as f64 / SHARE_STEPS as f64);
            let rest = share(SHARE_STEPS - steps).filter(|_| devices.len() == 1);
            let devices = devices.iter().map(|&device| UnitChoice { share: rest, ..device });
            on(1, [UnitChoice { share: share(steps), ..cpu(threads) }].into_iter().chain(devices))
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

    fn ranked(&mut self) -> Option<Candidate<P>> {
        let Machine { nodes, cores, has_ranks, .. } = *self.machine;
        let mut placements = Vec::new();
        for ranks in doublings((nodes * cores).max(2)).filter(|&ranks| has_ranks && ranks > 1) {
            placements.push(on(ranks, [cpu((cores / ranks.div_ceil(nodes)).max(1))]));
            if ranks <= nodes {
                placements.extend(self.device_sets().map(|devices| on(ranks, devices)));
            }
        }
        self.best(placements)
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
    Placement { ranks, units: units.into_iter().collect() }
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

    /// A thread does one unit of work a second and a device twelve; a rank takes a second to start.
    fn listed(machine: Machine) -> Vec<String> {
        let time = |member: &Member| match member.unit {
            Unit::Cpu { threads } => member.share / threads as f64,
            Unit::OpenCl { .. } => member.share / 12.0,
        };
        let price = |placement: &Placement| {
            let slowest = Team::new(placement, 1).units.iter().map(time).fold(0.0, f64::max);
            slowest + (placement.ranks - 1) as f64
        };
        search(&machine, price).iter().map(|found| found.placement.to_string()).collect()
    }

    #[test]
    fn the_best_of_every_strategy_is_listed_in_order() {
        let machine = Machine { nodes: 1, cores: 4, devices: 1, has_ranks: true };
        assert_eq!(listed(machine), ["cpu:4=0.25+opencl=0.75", "opencl", "cpu:4", "2xcpu:2"]);
    }

    #[test]
    fn only_what_the_machine_has_is_listed() {
        assert_eq!(listed(Machine { nodes: 1, cores: 6, devices: 0, has_ranks: false }), ["cpu:6"]);
        assert_eq!(listed(Machine { nodes: 1, cores: 1, devices: 0, has_ranks: true }), ["cpu:1", "2xcpu:1"]);
    }
}
