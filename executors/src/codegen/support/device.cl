// Support for the OpenCL kernels that spp generates.
//
// A scalar arrives as its bits. A column is a window: element i of the whole column is data[i - origin].
// In spp_step_K each work-item takes up to `chunk` points of first..last and writes one record. A pass that
// scans or appends runs twice: first for the records alone, then in mode SPP_STORE, with each record holding
// the combination of those before it. In spp_fold_K each work-item combines `per` neighbouring records.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define SPP_DOUBLES
#endif

// This many work-items interleave their points, where order does not matter, so that their accesses coalesce.
#ifndef SPP_LANES
#define SPP_LANES 1
#endif

#define SPP_STORE 1
#define SPP_INLINE static inline
#define SPP_INDEPENDENT
#define SPP_FAIL(fault, a, b, c) { record[0] = fault; record[1] = a; record[2] = b; record[3] = c; return; }

SPP_INLINE long spp_first_point(long first, long chunk, long item, long lanes) {
  return first + item / lanes * lanes * chunk + item % lanes;
}
