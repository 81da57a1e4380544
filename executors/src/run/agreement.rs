//! How the ranks of a team come to the same error, and to one ledger.

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::source::{FileId, Site, Span};
use spp_placement::ledger::Ledger;

use super::error::Error;
use crate::ranks::Communicator;

impl Communicator<'_> {
    /// The fault of rank `failed`, which that rank passes as `own`.
    pub(super) fn fault_of(&self, failed: usize, own: Option<Fault>) -> Fault {
        let own = own.filter(|_| failed == self.rank());
        let encode = |span: Span| [span.file.0, span.start, span.end];
        let told =
            own.as_ref().map(|own| ([own.site.span, own.site.user_span()].map(encode), own.to_string()));
        let (spans, message) = self.share(failed, told).unwrap_or_default();
        let [span, caller] = spans.map(|[file, start, end]| Span { file: FileId(file), start, end });
        let site = Site { span, caller: (caller != span).then_some(caller), library: None };
        own.unwrap_or(Fault { site, kind: FaultKind::Kernel(message), values: Vec::new() })
    }

    /// `own` if every rank's is `Ok`, and otherwise the error of the first rank that has one.
    pub(super) fn agree<T>(&self, own: Result<T, Error>) -> Result<T, Error> {
        let Some(rank) = self.first_failed(own.is_err()) else { return own };
        let message = self.share(rank, own.as_ref().err().map(Error::to_string)).unwrap_or_default();
        if rank == self.rank() { own } else { Err(Error::OtherRank { rank, message }) }
    }

    /// On rank 0, the ledgers of all ranks.
    pub(super) fn joint_ledger(&self, own: Ledger) -> Ledger {
        self.reduce(own, Ledger::join).unwrap_or_default()
    }
}
