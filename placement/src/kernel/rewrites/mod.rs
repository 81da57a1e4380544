//! The rewrites of loops, one to a file. Each keeps what the kernel computes, but for the rounding of floats and for
//! which of several errors comes first.

pub(super) mod accumulators;
pub(super) mod align_stores;
pub(super) mod append_always;
pub(super) mod block_transposes;
pub(super) mod branch_records;
pub(super) mod contract;
pub(super) mod distribute;
pub(super) mod forward_stores;
pub(super) mod group_updates;
pub(super) mod hoist;
pub(super) mod interchange;
pub(super) mod jam;
pub(super) mod lockstep;
pub(super) mod map_to_items;
pub(super) mod own_elements;
pub(super) mod peel_edges;
pub(super) mod prefetch_rows;
pub(super) mod promote;
pub(super) mod remainder;
pub(super) mod reserve_rows;
pub(super) mod running_sums;
pub(super) mod scan_in_groups;
pub(super) mod sell_rows;
pub(super) mod share_loops;
pub(super) mod share_rows;
pub(super) mod short_sums;
pub(super) mod stage_reads;
pub(super) mod tile;
pub(super) mod tile_in_groups;
pub(super) mod unflatten;
pub(super) mod unroll;
pub(super) mod vectorise;
pub(super) mod vectorise_outer;
pub(super) mod widen_strips;
pub(super) mod wrap_once;

pub use jam::TRIPS as JAMMED_TRIPS;
pub use sell_rows::{DIA_ROWS, SELL_ROWS, SELL_WINDOW};
pub use vectorise::{is_per_lane, vector_function};
