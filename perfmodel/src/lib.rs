//! Machine profiles, calibration and the pricing of spp's plans.
