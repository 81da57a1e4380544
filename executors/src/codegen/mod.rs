//! From [kernels](spp_placement::kernel) to source text: one printer, in the two dialects C and OpenCL C. It decides nothing
//! about their loops, and only adds the frames by which they are called.
//!
//! The text of a source depends only on the steps in it, so it can serve as the key of a cache. Its arithmetic is
//! that of [`scl_lang::scalar`], except that reductions regroup and multiply-adds may fuse.
//!
//! A range of a pass's points gives a [partial result](spp_placement::partials).

mod c;
mod columns;
mod device_sell;
mod emitter;
mod opencl;
mod outlining;
mod persistent;
mod scalars;
mod sell;
mod source;
mod statements;
mod vectors;

pub use c::{c_step, c_text, c_unit};
pub use opencl::{Served, group_kernel, opencl_outline, opencl_source, opencl_text};
pub use persistent::Registers;
pub use source::{Possible, RuntimeCall, Source, fault_of};
