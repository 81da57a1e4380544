// SCL's arithmetic, for C and OpenCL C alike. Every operation is total: checks are statements of their own.

#define SPP_WRAP(a, op, b) ((long)((ulong)(a) op (ulong)(b)))
// A NaN wins, and of equals the first. The choice is one instruction, and all that a chain waits for: the sum keeps
// a compiler from making a conditional move of the branch. With the test for NaN last, GCC 13 makes a branch of the choice.
#define SPP_EXTREME(name, type, beats) \
  SPP_INLINE type name(type a, type b) { if (SPP_USUALLY(b != b, 0)) return b + b; return b beats a ? b : a; }

SPP_INLINE long spp_min(long a, long b) { return a < b ? a : b; }
SPP_INLINE long spp_max(long a, long b) { return a < b ? b : a; }
SPP_INLINE long spp_abs(long a) { return a < 0 ? SPP_WRAP(0, -, a) : a; }
SPP_INLINE long spp_div(long a, long b) { return (ulong)b + 1 > 1 ? a / b : SPP_WRAP(a, *, b); }
SPP_INLINE long spp_rem(long a, long b) { return (ulong)b + 1 > 1 ? a % b : 0; }
SPP_INLINE long spp_shl(long a, long b) { return SPP_WRAP(a, <<, b & 63); }
SPP_INLINE long spp_shr(long a, long b) { return a >> (b & 63); }
SPP_INLINE bool spp_outside(long index, long length) { return (ulong)index >= (ulong)spp_max(length, 0); }

SPP_INLINE long spp_pow(long base, long exponent) {
  long power = 1;
  for (; exponent > 0; exponent >>= 1) {
    if (exponent & 1) power = SPP_WRAP(power, *, base);
    base = SPP_WRAP(base, *, base);
  }
  return power;
}

#ifndef __OPENCL_VERSION__
// C's own is a call. The float below one half carries a half up, and nothing less.
SPP_INLINE double spp_round(double a) { return __builtin_trunc(a + __builtin_copysign(0x1.fffffffffffffp-2, a)); }
SPP_INLINE float spp_roundf(float a) { return __builtin_truncf(a + __builtin_copysignf(0x1.fffffep-2f, a)); }
#endif

SPP_EXTREME(spp_min_float, float, <)
SPP_EXTREME(spp_max_float, float, >)
SPP_INLINE ulong spp_bits_of_f32(float value) { union { float f; uint u; } x; x.f = value; return x.u; }
SPP_INLINE float spp_f32_of_bits(ulong bits) { union { float f; uint u; } x; x.u = (uint)bits; return x.f; }

#ifdef SPP_DOUBLES
SPP_EXTREME(spp_min_double, double, <)
SPP_EXTREME(spp_max_double, double, >)
SPP_INLINE ulong spp_bits_of_f64(double value) { union { double f; ulong u; } x; x.f = value; return x.u; }
SPP_INLINE double spp_f64_of_bits(ulong bits) { union { double f; ulong u; } x; x.u = bits; return x.f; }

// From a seed and an index, each a ulong or a vector of them, `z` becomes the top 53 bits of that output of SplitMix64.
#define SPP_MIX(z, seed, index) \
  z = (seed) + ((index) + 1UL) * 0x9e3779b97f4a7c15UL; \
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9UL; \
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebUL; \
  z = (z ^ (z >> 31)) >> 11
SPP_INLINE double spp_random(long seed, long index) {
  ulong SPP_MIX(z, (ulong)seed, (ulong)index);
  return (double)(long)z * 0x1p-53;
}
#endif
