// Halves the f32 and the f64 with these bits, which shows whether subnormal results are flushed to zero.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

kernel void spp_halve(global ulong *bits) {
  bits[0] = as_uint(as_float((uint)bits[0]) * 0.5f);
#ifdef cl_khr_fp64
  bits[1] = as_ulong(as_double(bits[1]) * 0.5);
#endif
}
