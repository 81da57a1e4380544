//! How the compiled code of an `spmd` worker meets the other workers.

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::{Collective, Meeting};
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use scl_lang::types::Type;

use super::externs::Value;
use super::{Memory, Message, stack_all};

/// A collective, as one worker has reached it.
#[derive(Clone, Copy)]
pub struct Venue<'a> {
    pub collective: &'a Collective,
    pub site: Site,
    pub path: i64,
}

/// One worker's link to the others. Each method waits until all in its present group have called it.
pub trait Peers {
    /// The values of all, in order.
    fn gather(&self, venue: Venue, element: &Type, own: &Message) -> Result<Vec<Message>, Fault>;
    /// Gives the results of [`Meeting::Split`].
    fn split(&self, venue: Venue, colour: i64) -> Result<[usize; 3], Fault>;
    fn rejoin(&self, venue: Venue) -> Result<(), Fault>;
}

/// Runs a collective on its operands.
pub(super) fn meet(
    peers: &dyn Peers,
    collective: &Collective,
    site: Site,
    operands: &[Value],
) -> Result<Vec<Value>, Fault> {
    let int = |position: usize| match operands[position] {
        Value::Scalar(value) => value.to_int(),
        Value::Column(_) => unreachable!("bug in spp: a collective gets a column for an int"),
    };
    let venue = Venue { collective, site, path: int(0) };
    match &collective.kind {
        Meeting::Gather(element) => {
            let columns: Vec<&Memory> = operands.iter().filter_map(Value::column).collect();
            let longest = columns.iter().map(|column| column.len()).max().unwrap_or(0);
            let no_memory =
                || Fault { site, kind: FaultKind::OutOfMemory, values: vec![Scalar::Int(longest as i64)] };
            let all =
                peers.gather(venue, element, &Message::copy_of(element, &columns).ok_or_else(no_memory)?)?;
            let columns = stack_all(element, &all.iter().collect::<Vec<_>>());
            Ok(columns.ok_or_else(no_memory)?.into_iter().map(Value::Column).collect())
        }
        Meeting::Split => {
            Ok(peers.split(venue, int(1))?.map(|count| Value::Scalar(Scalar::Int(count as i64))).into())
        }
        Meeting::Rejoin => peers.rejoin(venue).map(|()| Vec::new()),
    }
}
