// Sums of floats are kept in doubles. A device that has none keeps their bits, and adds those in software.

#ifdef SPP_DOUBLES
#define SPP_WIDEN(a) ((double)(a))
#define SPP_NARROW(a) ((float)(a))
#define SPP_ADD(a, b) ((a) + (b))
#else
#undef double
#define double ulong
#define spp_bits_of_f64(value) (value)
#define spp_f64_of_bits(bits) (bits)

#define SPP_SIGN (1UL << 63)
#define SPP_ONE (1UL << 52)
#define SPP_INFINITE (0x7ffUL << 52)

// `value` less its last `count` bits, rounded to the nearest, and to even at a tie.
SPP_INLINE ulong spp_rounded(ulong value, int count) {
  if (count > 63) return 0;
  return (value + (1UL << (count - 1)) - 1 + (value >> count & 1)) >> count;
}

// The double nearest to digits * 2^power, which is normal. The digits are not zero.
SPP_INLINE ulong spp_packed(ulong sign, ulong digits, long power) {
  const int excess = 11 - (int)clz(digits);
  return sign | ((ulong)(power + excess + 1074) << 52) + (excess > 0 ? spp_rounded(digits, excess) : digits << -excess);
}

SPP_INLINE ulong SPP_WIDEN(float value) {
  const ulong bits = as_uint(value), sign = bits >> 31 << 63, exponent = bits >> 23 & 0xff, fraction = bits & 0x7fffff;
  if (exponent == 0xff) return sign | SPP_INFINITE | fraction << 29;
  if (exponent == 0) return fraction ? spp_packed(sign, fraction, -149) : sign;
  return sign | (exponent + 896) << 52 | fraction << 29;
}

SPP_INLINE float SPP_NARROW(ulong bits) {
  const ulong size = bits & ~SPP_SIGN;
  const int exponent = (int)(size >> 52) - 896;
  const ulong nearest = exponent > 0 ? spp_rounded(size - (896UL << 52), 29)
                                     : spp_rounded(size % SPP_ONE + SPP_ONE, 30 - exponent);
  return as_float((uint)(bits >> 63 << 31 | (size > SPP_INFINITE ? 0x7fc00000 : min(nearest, 0x7f800000UL))));
}

// A sum of floats is never so small as a subnormal double, nor so large as to overflow.
SPP_INLINE ulong SPP_ADD(ulong a, ulong b) {
  const ulong large = (a & ~SPP_SIGN) < (b & ~SPP_SIGN) ? b : a, small = a ^ b ^ large;
  if ((large & ~SPP_SIGN) >= SPP_INFINITE) return (a ^ b) == SPP_SIGN ? SPP_INFINITE + SPP_ONE / 2 : large;
  if (!(small & ~SPP_SIGN)) return large & ~SPP_SIGN ? large : a & b;
  const long exponent = large >> 52 & 0x7ff, gap = min(exponent - (long)(small >> 52 & 0x7ff), 63L);
  const ulong high = (large % SPP_ONE + SPP_ONE) << 9, whole = (small % SPP_ONE + SPP_ONE) << 9;
  // The last bit stands for all that were shifted out.
  const ulong low = whole >> gap | (whole >> gap << gap != whole);
  const ulong digits = (a ^ b) & SPP_SIGN ? high - low : high + low;
  return digits ? spp_packed(large & SPP_SIGN, digits, exponent - 1084) : 0;
}
#endif
