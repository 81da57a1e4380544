// The mathematical functions of a kernel that calls them in a vector loop. A scalar goes through the same vector code as
// the lanes do, so an element has the same bits wherever it falls. glibc's libmvec keeps within 4 ulps.

#ifdef SPP_LIBMVEC
// As wide as the vectors of the kernels: see `Host::vectors`.
#if defined(__AVX512VBMI2__)
#define SPP_WIDE_double(kind, name) _ZGVeN8##kind##_##name
#define SPP_WIDE_float(kind, name) _ZGVeN16##kind##_##name##f
#define SPP_WIDE_BYTES 64
#define SPP_FLOAT_LANES 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
#elif defined(__AVX2__)
#define SPP_WIDE_double(kind, name) _ZGVdN4##kind##_##name
#define SPP_WIDE_float(kind, name) _ZGVdN8##kind##_##name##f
#define SPP_WIDE_BYTES 32
#define SPP_FLOAT_LANES 0, 1, 2, 3, 4, 5, 6, 7
#else
#define SPP_WIDE_double(kind, name) _ZGVbN2##kind##_##name
#define SPP_WIDE_float(kind, name) _ZGVbN4##kind##_##name##f
#define SPP_WIDE_BYTES 16
#endif
typedef double spp_wide_double __attribute__((vector_size(SPP_WIDE_BYTES)));
typedef float spp_wide_float __attribute__((vector_size(SPP_WIDE_BYTES)));
#define SPP_APPLY_1(element, name) ({ \
  extern __attribute__((const)) spp_wide_##element SPP_WIDE_##element(v, name)(spp_wide_##element); \
  SPP_WIDE_##element(v, name)(spp_x); })
#define SPP_APPLY_2(element, name) ({ \
  extern __attribute__((const)) spp_wide_##element SPP_WIDE_##element(vv, name)(spp_wide_##element, spp_wide_##element); \
  SPP_WIDE_##element(vv, name)(spp_x, spp_y); })
#else
#define SPP_WIDE_BYTES sizeof spp_x
typedef double spp_wide_double;
typedef float spp_wide_float;
#define SPP_APPLY_1(element, name) _Generic(spp_x, float: name##f, default: name)(spp_x)
#define SPP_APPLY_2(element, name) _Generic(spp_x, float: name##f, default: name)(spp_x, spp_y)
#endif

// Floats beside doubles fill half a vector. A copy of those would go through memory, where the load of the whole stalls.
#if defined(SPP_FLOAT_LANES) && (__GNUC__ >= 12 || defined(__clang__))
#define SPP_PUT(wide, from, bytes, each) if (2 * bytes == SPP_WIDE_BYTES && each == sizeof(float)) { \
  float __attribute__((vector_size(SPP_WIDE_BYTES / 2))) spp_half, spp_spare = {0}; \
  memcpy(&spp_half, from, sizeof spp_half); \
  const spp_wide_float spp_both = __builtin_shufflevector(spp_half, spp_spare + 0.5f, SPP_FLOAT_LANES); \
  memcpy(wide, &spp_both, sizeof spp_both); \
} else memcpy(wide, from, bytes)
#else
#define SPP_PUT(wide, from, bytes, each) memcpy(wide, from, bytes)
#endif

// `type` is `element`, or a vector of them. Spare lanes hold a number that is easy for every function.
#define SPP_FUNCTION(type, element, name, operands, a, b) ({ \
  type spp_a = a, spp_b = b, spp_result; \
  spp_wide_##element spp_x = (element)0.5 + (spp_wide_##element){0}, spp_y = spp_x; \
  const int spp_piece = sizeof(type) < SPP_WIDE_BYTES ? sizeof(type) : SPP_WIDE_BYTES; \
  for (int spp_at = 0; spp_at < (int)sizeof(type); spp_at += spp_piece) { \
    SPP_PUT(&spp_x, (char *)&spp_a + spp_at, spp_piece, sizeof(element)); \
    SPP_PUT(&spp_y, (char *)&spp_b + spp_at, spp_piece, sizeof(element)); \
    spp_wide_##element spp_piece_of_result = SPP_APPLY_##operands(element, name); \
    memcpy((char *)&spp_result + spp_at, &spp_piece_of_result, spp_piece); \
  } \
  spp_result; })

// A coordinate that wraps around is mostly within one period of its range, where the remainder is exact without a division.
SPP_INLINE double spp_fmod(double a, double b) {
  if (a >= 0 && a < 2 * b) return a < b ? a : a - b;
#if defined(__FP_FAST_FMA) || defined(__FMA__)
  // C's own takes a step for each bit of the quotient. A rounded quotient is at most one too large, and both sums are exact.
  double size = fabs(a), period = fabs(b), turns = __builtin_trunc(size / period), rest = __builtin_fma(-turns, period, size);
  if (turns < 0x1p52 && period < INFINITY) return copysign(rest < 0 ? rest + period : rest, a);
#endif
  // GCC would otherwise make the call in any case, so as to do the rest in vectors.
  __asm__ volatile("");
  return fmod(a, b);
}
