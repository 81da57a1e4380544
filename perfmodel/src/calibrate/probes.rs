//! The probe programs, with their inputs.

use std::sync::Arc;

use scl_lang::check::{Request, check};
use scl_lang::lower::lower;
use spp_placement::{Placement, Plan};

use super::Probe;

/// The bytes that the trips of a stream move together, within [`STREAM_TRIPS`].
const STREAMED: u64 = 200 << 20;
const STREAM_TRIPS: (u64, u64) = (4, 400);
/// The reads of one gather: enough to outweigh a launch, and at most what touches more lines than a cache holds.
const PICKS: (u64, u64) = (1 << 16, 1 << 21);

/// Starting a process costs more than a short probe, so that is run this often in each.
const REPEAT: usize = 5;
/// A probe on more than this is long enough by itself.
const SHORT_KIB: u64 = 8 << 10;

macro_rules! program {
    ($name:literal) => {
        ($name, include_str!(concat!("../../probes/", $name)))
    };
}

impl Probe {
    /// Two arrays that take `kib` together, of which one is read and the other updated in place.
    pub(super) fn stream(place: &str, kib: u64) -> Probe {
        let trips = (STREAMED / (kib << 10)).clamp(STREAM_TRIPS.0, STREAM_TRIPS.1);
        Probe::new(program!("memory.scl"), place, &[("n", kib * 64), ("streams", trips)]).once_beyond(kib)
    }

    /// Random reads of an array of `kib`.
    pub(super) fn gather(place: &str, kib: u64) -> Probe {
        let picks = (kib * 128).clamp(PICKS.0, PICKS.1);
        let inputs = [("n", kib * 128), ("picks", picks), ("gathers", (PICKS.1 / picks).max(2))];
        Probe::new(program!("memory.scl"), place, &inputs).once_beyond(kib)
    }

    /// Reductions of next to nothing.
    pub(super) fn read_back(place: &str) -> Probe {
        Probe::new(program!("memory.scl"), place, &[("n", 64), ("picks", 64), ("gathers", 200)])
    }

    /// An array of `kib` that goes back and forth between a host and its device.
    pub(super) fn transfer(place: &str, kib: u64, trips: u64) -> Probe {
        Probe::new(program!("memory.scl"), place, &[("n", kib * 128), ("transfers", trips)])
    }

    /// `width` is the length of the rows of a nested array.
    pub(super) fn arithmetic(place: &str, points: u64, width: u64) -> Probe {
        Probe::new(program!("arithmetic.scl"), place, &[("n", points), ("width", width)])
    }

    pub(super) fn host() -> Probe {
        Probe::new(program!("host.scl"), "cpu:1", &[("n", 4096)])
    }

    pub(super) fn messages() -> Probe {
        Probe::new(program!("messages.scl"), "2xcpu:1", &[])
    }

    /// The plan that a bench runs for it, with the same steps.
    pub fn plan(&self) -> Plan {
        let request = Request { text: self.text.into(), sets: self.inputs.clone(), ..Request::default() };
        let checked = check(&request);
        let lowered = checked.program.and_then(|tree| Some((lower(&tree, &checked.sources).ok()?, tree)));
        let (program, tree) = lowered.unwrap_or_else(|| panic!("bug in spp: {} does not compile", self.name));
        Plan::new(Arc::new(checked.sources), Arc::new(tree), program)
    }

    /// The value of one of its inputs.
    pub(super) fn input(&self, name: &str) -> f64 {
        let given = self.inputs.iter().find(|(own, _)| own == name);
        given.and_then(|(_, value)| value.parse().ok()).unwrap_or(0.0)
    }

    fn once_beyond(self, kib: u64) -> Probe {
        Probe { repeat: if kib > SHORT_KIB { 1 } else { self.repeat }, ..self }
    }

    fn new((name, text): (&'static str, &'static str), place: &str, inputs: &[(&str, u64)]) -> Probe {
        let placement: Placement = place.parse().expect("bug in spp: a probe has no placement");
        let inputs = inputs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Probe { name, text, inputs, placement, repeat: REPEAT }
    }
}
