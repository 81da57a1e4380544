//! From an IR program and a placement to a [`Plan`] and the [`walk::Walker`] that follows it. Nothing here knows
//! how a step is run or priced.

pub mod access;
pub mod balance;
pub mod chain;
pub mod choices;
mod coder;
pub mod course;
pub mod fusion;
pub mod host;
pub mod kernel;
pub mod ledger;
mod lifetimes;
pub mod loops;
pub mod partials;
mod placement;
pub mod plan;
pub mod ranges;
pub mod residency;
pub mod search;
pub mod spread;
pub mod tasks;
pub mod team;
pub mod tuning;
pub mod walk;

pub use placement::{Placement, PlacementError, UnitChoice, UnitName};
pub use plan::Plan;
