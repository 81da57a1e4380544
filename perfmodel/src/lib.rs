//! The performance model: a [`Profile`] of a machine, its calibration, and the price of a plan on it. Nothing
//! here knows a program or a skeleton by name, and nothing runs the program that it prices.

pub mod calibrate;
pub mod cost;
mod operations;
mod prediction;
mod price;
pub mod profile;
mod sample;
pub mod teamwork;

pub use prediction::{Bound, Phases, Prediction, Shortfall};
pub use price::{Flip, Predictor, Sensitivity, Unavailable, Uncompiled};
pub use profile::Profile;
