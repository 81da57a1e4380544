//! Placements, fusion and plans for spp.

pub mod fusion;
