//! Placements, fusion and plans for spp.
