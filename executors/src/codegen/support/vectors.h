// Vectors under the names that they have in OpenCL C. A bool is an int of all ones or all zeros, as wide as a lane.

#ifdef __OPENCL_VERSION__
#define SPP_SPLAT(type, value) ((type)(value))
#define SPP_AS(type, vector) as_##type(vector)
#define SPP_CONVERT(type, vector) convert_##type(vector)
// PoCL's own move 16 bytes at a time.
#if (defined(__SSE4_1__) || defined(__aarch64__)) && __clang_major__ >= 14
#define SPP_LOAD(type, lanes, place) ({ type spp_all; __builtin_memcpy(&spp_all, &place, sizeof spp_all); spp_all; })
#define SPP_SAVE(type, lanes, place, vector) { type spp_all = vector; __builtin_memcpy(&place, &spp_all, sizeof spp_all); }
#else
#define SPP_LOAD(type, lanes, place) vload##lanes(0, &place)
#define SPP_SAVE(type, lanes, place, vector) vstore##lanes(vector, 0, &place)
#endif
#define SPP_LOW(type, vector) vector.lo
#define SPP_HIGH(type, vector) vector.hi
#define SPP_ANY(type, mask) any(mask)
#else
#define SPP_VECTOR(type, lanes) typedef type type##lanes __attribute__((vector_size(lanes * sizeof(type)), aligned(sizeof(type) < 4 ? 1 : 4)));
#define SPP_VECTORS(type) SPP_VECTOR(type, 2) SPP_VECTOR(type, 4) SPP_VECTOR(type, 8) SPP_VECTOR(type, 16)
SPP_VECTORS(double) SPP_VECTORS(float) SPP_VECTORS(long) SPP_VECTORS(ulong) SPP_VECTORS(int) SPP_VECTORS(uchar)
#define SPP_SPLAT(type, value) ((value) - (type){0})
#define SPP_AS(type, vector) ((type)(vector))
#define SPP_CONVERT(type, vector) __builtin_convertvector(vector, type)
// GCC 12 converts floats in two halves, and then joins those.
#if defined(__AVX512F__) && !defined(__clang__)
#define SPP_WIDEN_EIGHT(vector) __builtin_ia32_cvtps2pd512_mask(vector, (double8){0}, -1, 4)
#else
#define SPP_WIDEN_EIGHT(vector) SPP_CONVERT(double8, vector)
#endif
#if defined(__AVX__) && !defined(__clang__)
#define SPP_WIDEN_FOUR(vector) __builtin_ia32_cvtps2pd256(vector)
#else
#define SPP_WIDEN_FOUR(vector) SPP_CONVERT(double4, vector)
#endif
#define SPP_LOAD(type, lanes, place) (*(type *)&place)
#define SPP_SAVE(type, lanes, place, vector) *(type *)&place = vector
#define SPP_SAVE_IF(type, bits, mask, place, vector) { \
  bits chosen = mask; type all = vector; __typeof__(&place) first = &place; \
  _Pragma("GCC unroll 1") for (int lane = 0; lane < (int)(sizeof all / sizeof all[0]); lane++) if (chosen[lane]) first[lane] = all[lane]; }
#define SPP_LOW(type, vector) ((type *)&vector)[0]
#define SPP_HIGH(type, vector) ((type *)&vector)[1]
#define SPP_ANY(type, mask) ({ type each = mask; spp_any(&each, sizeof each); })
static inline __attribute__((always_inline)) _Bool spp_any(const void *mask, int bytes) {
#ifdef __AVX512DQ__
  if (bytes == 64) return __builtin_ia32_cvtd2mask512(*(const int16 *)mask);
#endif
#ifdef __AVX__
  if (bytes == 32) return __builtin_ia32_movmskps256(*(const float8 *)mask);
#endif
  long found = 0;
  for (int k = 0; k < bytes / 8; k++) found |= ((const long *)mask)[k];
  return found;
}
#endif

// Before AVX-512, x86 converts ints one by one. Here each half becomes the mantissa of a double, and only their sum rounds.
#if defined(__x86_64__) && !defined(__AVX512DQ__) && !defined(__OPENCL_VERSION__)
#define SPP_DOUBLES_OF(lanes, vector) ({ \
  ulong##lanes whole = (ulong##lanes)(vector); \
  (double##lanes)(whole >> 32 ^ 0x4530000080000000UL) - (0x1p84 + 0x1p63 + 0x1p52) + (double##lanes)(whole & 0xffffffffUL | 0x4330000000000000UL); })
#else
#define SPP_DOUBLES_OF(lanes, vector) SPP_CONVERT(double##lanes, vector)
#endif

// `bits` is the vector of ints that has the size of `type`, and the type of `mask`. GCC finds a blend, a min, a max or a masked
// load only in loops over the lanes.
#if defined(__GNUC__) && !defined(__clang__) && !defined(__OPENCL_VERSION__)
#define SPP_LANES_OF(type, each) ({ \
  type all; \
  _Pragma("GCC unroll 1") for (int lane = 0; lane < (int)(sizeof all / sizeof all[0]); lane++) all[lane] = each; \
  all; })
#define SPP_SELECT(type, bits, mask, a, b) \
  ({ bits chosen = mask; type first = a, second = b; SPP_LANES_OF(type, chosen[lane] ? first[lane] : second[lane]); })
#define SPP_LOAD_IF(type, mask, place, by_lanes) SPP_LANES_OF(type, (mask)[lane] ? (&place)[lane] : 0)
#define SPP_ABS(type, bits, a, no_sign) ({ type own = a; SPP_LANES_OF(type, __builtin_fabs(own[lane])); })
#else
#define SPP_SELECT(type, bits, mask, a, b) SPP_AS(type, (SPP_AS(bits, a) & (mask)) | (SPP_AS(bits, b) & ~(mask)))
#define SPP_LOAD_IF(type, mask, place, by_lanes) by_lanes
#define SPP_ABS(type, bits, a, no_sign) SPP_AS(type, SPP_AS(bits, a) & no_sign)
#endif
