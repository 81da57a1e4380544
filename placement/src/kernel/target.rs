//! All that a schedule knows of the unit that it is for.

use std::env;
use std::sync::LazyLock;

use scl_lang::tree::UnitKind;

use super::Rewrite;
use crate::host::Host;

/// A multiple of every vendor's warp.
const GPU_LANES: u16 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub unit: UnitKind,
    /// 0 if it has no use for vectors.
    pub vector_bytes: u8,
    pub multiplies_and_adds: bool,
    /// The work-items that run in lockstep.
    pub lanes: u16,
    /// A bit for the number of each rewrite that is left out.
    pub disabled: u64,
}

impl Target {
    /// This machine's. `SPP_REWRITES_OFF` names rewrites to leave out, and `SPP_VECTORS` gives it another processor's vectors.
    pub fn cpu() -> Target {
        static CPU: LazyLock<Target> = LazyLock::new(|| {
            let names = env::var("SPP_REWRITES_OFF").unwrap_or_default();
            let is_off = |own: &Rewrite| names.split(',').any(|name| name == own.name());
            let disabled = Rewrite::all().filter(is_off).map(Rewrite::bit).sum();
            let (vector_bytes, multiplies_and_adds) = match env::var("SPP_VECTORS").as_deref() {
                Ok("sse") => (16, false),
                Ok("avx2") => (32, true),
                Ok("avx512") => (64, true),
                _ => Host::vectors(),
            };
            Target { unit: UnitKind::Cpu, vector_bytes, multiplies_and_adds, lanes: 1, disabled }
        });
        *CPU
    }

    /// One with a single lane is taken to be this machine's processor.
    pub fn device(lanes: u16, has_doubles: bool) -> Target {
        let cpu = Target::cpu();
        let vector_bytes = if lanes == 1 && has_doubles { cpu.vector_bytes } else { 0 };
        let multiplies_and_adds = lanes > 1 || cpu.multiplies_and_adds;
        Target { unit: UnitKind::OpenCl, vector_bytes, multiplies_and_adds, lanes, ..cpu }
    }

    pub fn gpu() -> Target {
        Target::device(GPU_LANES, true)
    }

    pub fn of_device(is_cpu: bool, has_doubles: bool) -> Target {
        if is_cpu { Target::device(1, has_doubles) } else { Target::gpu() }
    }

    pub fn is_cpu(self) -> bool {
        self.unit == UnitKind::Cpu
    }
}
