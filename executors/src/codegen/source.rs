//! A unit to compile, and the tables that the numbers in it refer to.

use scl_lang::data::LeafType;
use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::Stmt;
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use scl_lang::types::ScalarType;

#[derive(Clone, Debug, Default)]
pub struct Source {
    pub text: String,
    /// The first word of a partial result is one more than a position here.
    pub faults: Vec<Possible>,
    pub calls: Vec<RuntimeCall>,
}

/// A fault that code may report, with the types of its values.
pub type Possible = (Site, FaultKind, Vec<ScalarType>);

/// A statement that code asks the runtime to run, with the types of its operands.
pub type RuntimeCall = (Stmt, Vec<LeafType>);

/// The fault that `partial` reports, if any. `faults` is the table of the source that wrote it.
pub fn fault_of(partial: &[u64], faults: &[Possible]) -> Option<Fault> {
    let (site, kind, types) = &faults[partial[0].checked_sub(1)? as usize];
    let values = types.iter().zip(&partial[1..]).map(|(&ty, &bits)| Scalar::from_bits(ty, bits)).collect();
    Some(Fault { site: *site, kind: kind.clone(), values })
}
