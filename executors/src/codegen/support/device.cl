// Support for the OpenCL kernels that spp generates.
//
// A scalar arrives as its bits. A column is a window: element i of the whole column is data[i - origin].
//
// In spp_step_K each work-item takes up to `chunk` points of first..last. A pass that reduces or can fail writes
// one partial per work-group, and the one work-group of spp_fold_K combines those. A pass that scans or appends
// writes one per work-item, and runs twice: first for the partials alone, then in mode SPP_STORE, with each partial
// holding the combination of those before it. On a GPU, spp_carry_K makes them so.
//
// A variant in which the items of a work-group share its points is named after its rewrite, as spp_share_rows_K. It has a partial for each group.
//
// Of a column that a pass only combines into, each work-item has a copy, and the origin is the length of one. spp_copies_N_K clears
// the copies of the Nth such column or, if it is given totals, merges those from `first` on into them in order.
//
// Work-group g belongs to turn g % turns, and a launch takes the turns from `turn` on, along its second dimension.
//
// In a persistent trip `registers` is not null, and the scalars come from there.

#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define SPP_DOUBLES
#endif

// The work-items that run in lockstep.
#ifndef SPP_LANES
#define SPP_LANES 1
#endif

#define SPP_STORE 1
#define SPP_INLINE static inline __attribute__((always_inline))
#define SPP_USUALLY(condition, outcome) (condition)
#define SPP_FMA(a, b, c) ((a) * (b) + (c))
#if SPP_LANES == 1 && defined(__clang__)
#define SPP_SCALAR _Pragma("clang loop vectorize(disable) unroll(disable)")
#else
#define SPP_SCALAR
#endif
#define SPP_UNROLLED _Pragma("unroll")
#define SPP_FAIL(fault, a, b, c) { partial[0] = fault; partial[1] = a; partial[2] = b; partial[3] = c; return; }
#define SPP_FAIL_TO(label, fault, a, b, c) { if (!partial[0]) partial[0] = fault, partial[1] = a, partial[2] = b, partial[3] = c; goto label; }
#define SPP_COPY(to, from, words) SPP_UNROLLED for (int w = 0; w < (words); w++) (to)[w] = (from)[w]

// PoCL's own take a dozen instructions, where the processor has one.
#if (defined(__SSE4_1__) || defined(__aarch64__)) && __clang_major__ >= 14
#undef floor
#undef ceil
#define floor __builtin_elementwise_floor
#define ceil __builtin_elementwise_ceil
#endif

#ifdef SPP_DOUBLES
// As a cast, by the halves of `value`. On x86, LLVM lets a cast wait for whatever last used some register, so that the
// trips of a loop do not overlap.
SPP_INLINE double spp_double_of(long value) {
#if SPP_LANES > 1
  return (double)value;
#else
  const double high = as_double(((ulong)value >> 32) ^ 0x4530000080000000UL) - (0x1p84 + 0x1p63 + 0x1p52);
  return high + as_double(((ulong)value & 0xffffffffUL) | 0x4330000000000000UL);
#endif
}
#endif

// A GPU's powers and logarithms may miss a result that a float holds exactly, as in 2 ** 10, which to_int or floor would then show.
// So a whole power is found by squaring while no product rounds, and a logarithm is the nearest whole number if that power fits.
#define SPP_EXACT_CASES(type) \
  static type spp_exact_power_##type(type base, type exponent) { \
    if (exponent != rint(exponent) || fabs(exponent) > 1100) return NAN; \
    if (exponent < 0 && fma(1 / base, base, (type)-1) == 0) base = 1 / base, exponent = -exponent; \
    type power = 1; \
    for (int left = fabs(exponent); left; left >>= 1) { \
      const type factor = left & 1 ? base : 1, product = power * factor, square = base * base; \
      if (fma(power, factor, -product) != 0 || left > 1 && fma(base, base, -square) != 0) return NAN; \
      power = product, base = square; \
    } \
    return exponent >= 0 ? power : isnormal(power) ? 1 / power : NAN; \
  } \
  SPP_INLINE type spp_pow_##type(type base, type exponent) { \
    const type exact = spp_exact_power_##type(base, exponent); \
    return exact == exact ? exact : pow(base, exponent); \
  } \
  SPP_INLINE type spp_whole_log_##type(type base, type value, type found) { \
    const type whole = rint(found); \
    return fabs(found - whole) < 0x1p-10f && spp_exact_power_##type(base, whole) == value ? whole : found; \
  } \
  SPP_INLINE type spp_log2_##type(type value) { return spp_whole_log_##type(2, value, log2(value)); } \
  SPP_INLINE type spp_log10_##type(type value) { return spp_whole_log_##type(10, value, log10(value)); }
SPP_EXACT_CASES(float)
#ifdef SPP_DOUBLES
SPP_EXACT_CASES(double)
#endif

SPP_INLINE long spp_first_point(long first, long chunk, long item, long lanes) {
  return first + item / lanes * lanes * chunk + item % lanes;
}

// Where a layout or a pilot has spread the points, `runs` holds the start and the end of those of each group of lanes.
SPP_INLINE void spp_take_run(global const long *runs, long item, long items, long lanes, long *start, long *end) {
  *start = item < items ? runs[item / lanes * 2] + item % lanes : 0;
  *end = item < items ? runs[item / lanes * 2 + 1] : 0;
}

#define SPP_BARRIER barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

// A group stops together once an item has met a fault, since what that item has left undone could mislead the others.
SPP_INLINE void spp_none_failed(local ulong *shared) {
  if (get_local_id(0) == 0) *(local int *)shared = 0;
  SPP_BARRIER;
}

SPP_INLINE bool spp_any_failed(local ulong *shared, const ulong *partial) {
  if (partial[0]) atomic_or((local int *)shared, 1);
  SPP_BARRIER;
  const bool any = *(local int *)shared;
  SPP_BARRIER;
  return any;
}

// The partials of a work-group combine in order, as a tree. At each level, an item for which this holds gets the
// partial of the item `gap` after it. Each item hands its partial on once, so one barrier a level is enough.
#if SPP_LANES > 1
#define SPP_GROUP get_local_size(0)
SPP_INLINE bool spp_meets(local ulong *shared, const ulong *partial, ulong *other, int words, uint gap) {
  const uint own = get_local_id(0), size = get_local_size(0), place = own & (2 * gap - 1);
  if (place == gap) SPP_UNROLLED for (int w = 0; w < words; w++) shared[w * size + own] = partial[w];
  barrier(CLK_LOCAL_MEM_FENCE);
  if (place == 0) SPP_UNROLLED for (int w = 0; w < words; w++) other[w] = shared[w * size + own + gap];
  return place == 0;
}
#else
#define SPP_GROUP 1
#define spp_meets(shared, partial, other, words, gap) false
#endif
