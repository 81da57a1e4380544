//! `rayon_sort N stable|unstable` sorts the keys of programs/sort.scl, and prints `[seconds, median]`.

use std::time::Instant;

use rayon::prelude::*;

/// SCL's `random(1, index)`.
fn random(index: u64) -> f64 {
    let mut z = 0x9E37_79B9_7F4A_7C15_u64.wrapping_mul(index + 1).wrapping_add(1);
    z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    ((z ^ (z >> 31)) >> 11) as f64 / (1u64 << 53) as f64
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, count, kind] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: rayon_sort N stable|unstable".into());
    };
    let mut keys: Vec<f64> = (0..count.parse()?).into_par_iter().map(random).collect();
    let started = Instant::now();
    if kind == "stable" {
        keys.par_sort_by(f64::total_cmp);
    } else {
        keys.par_sort_unstable_by(f64::total_cmp);
    }
    println!("[{}, {}]", started.elapsed().as_secs_f64(), keys[keys.len() / 2]);
    Ok(())
}
