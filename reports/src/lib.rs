//! Saved results of spp, and the tables drawn from them.
