// The rows of a nested array in SELL-C-σ form, as the Rust module `sell` stores them. SPP_SLICE is C, and SPP_BAND the rows of a DIA block.
// Both are given.
// In the streams each DIA block has a start of its own, and a window's slices and tails follow each other from the next.

// The entries by which a stream is fetched ahead. A processor alone keeps too few reads of one stream in flight.
#define SPP_AHEAD 256
// What the caches cannot keep until it is next read leaves them to the other columns.
#define SPP_STREAM(place, count, is_uncached) \
  for (long k = SPP_AHEAD; k < SPP_AHEAD + (count); k += 64 / sizeof *(place)) \
    (is_uncached) ? __builtin_prefetch((place) + k, 0, 0) : __builtin_prefetch((place) + k)

typedef struct { uint diagonal; unsigned short width; uchar row, masked; } spp_band;
// A vector unit tests `both` straight from memory.
typedef union { struct { int delta; uint mask; }; long both; } spp_diagonal;
typedef struct { long width; uchar rows[SPP_SLICE]; } spp_slice;
typedef struct { long width; uint row, whole; } spp_tail;

typedef struct {
  const spp_band *dia_blocks;
  const spp_diagonal *diagonals;
  const spp_slice *slices;
  const spp_tail *tails;
  const unsigned short *near;
  const uint *far;
  const uint *starts;
  const void *const *streams;
} spp_piece;

typedef struct { long first, last, piece, dia_blocks[2], slices[2], tails[2], start, near, far, base; } spp_window;
typedef struct {
  const spp_window *windows;
  long count;
  const spp_piece *pieces;
  const long *long_rows;
  long long_count, shares, is_uncached;
} spp_sell;

// The number of windows that start before `row`.
SPP_INLINE long spp_window_at(const spp_sell *sell, long row) {
  long low = 0, high = sell->count;
  while (low < high) {
    long middle = (low + high) / 2;
    if (sell->windows[middle].first < row) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A table, because a vector unit compares faster than it shifts.
#define SPP_BITS(k) {.mask = 1 << k}, {.mask = 2 << k}, {.mask = 4 << k}, {.mask = 8 << k}
static const spp_diagonal spp_lanes[] = {SPP_BITS(0), SPP_BITS(4), SPP_BITS(8), SPP_BITS(12)};
#define SPP_PRESENT(diagonal, lane) (((diagonal).both & spp_lanes[lane].both) != 0)

#define SPP_UNROLLED _Pragma("GCC unroll 16")
#define SPP_IN_PAIRS _Pragma("GCC unroll 2")

// SPP_GATHER is to[lane] = from[at[lane]], built in registers. Compilers make slower code of the plain loop.
#if defined(__AVX512VBMI2__) && !defined(__clang__)
#define SPP_GATHER(to, from, at) SPP_FILL(to, from, 8, 0, SPP_FOUR(at, 0), SPP_FOUR(at, 4))
#else
#define SPP_GATHER(to, from, at) SPP_FILL(to, from, 4, 0, SPP_FOUR(at, 0)) SPP_FILL(to, from, 4, 1, SPP_FOUR(at, 4))
#endif
#define SPP_FOUR(at, k) source[at[k]], source[at[k + 1]], source[at[k + 2]], source[at[k + 3]]
#define SPP_FILL(to, from, lanes, part, ...) { \
  typedef __typeof__(*to) vector __attribute__((vector_size(lanes * sizeof(*to)), aligned(1))); \
  const __typeof__(*to) *source = from; \
  ((vector *)to)[part] = (vector){__VA_ARGS__}; \
}
