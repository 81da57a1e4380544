// The rows of a nested array, stored by the Rust module `slices` so that several are folded at once.
// In the streams each band has a start of its own, and a window's slices and tails follow each other from the next.

#define SPP_SLICE 8
#define SPP_WINDOW 256
// The entries by which a stream is fetched ahead. A processor alone keeps too few reads of one stream in flight.
#define SPP_AHEAD 256

typedef struct { uint diagonal; unsigned short width, row; } spp_band;
typedef struct { int delta; uint mask; } spp_diagonal;
typedef struct { long width; uchar rows[SPP_SLICE]; } spp_slice;
typedef struct { long width; uint row, whole; } spp_tail;

typedef struct {
  const spp_band *bands;
  const spp_diagonal *diagonals;
  const spp_slice *slices;
  const spp_tail *tails;
  const unsigned short *near;
  const uint *far;
  const uint *starts;
  const void *const *streams;
} spp_piece;

typedef struct { long first, last, piece, bands[2], slices[2], tails[2], start, near, far, base; } spp_window;
typedef struct {
  const spp_window *windows;
  long count;
  const spp_piece *pieces;
  const long *long_rows;
  long long_count, shares;
} spp_slices;

// The window that starts at `row`.
SPP_INLINE const spp_window *spp_window_at(const spp_slices *slices, long row) {
  long low = 0, high = slices->count - 1;
  while (low < high) {
    long middle = (low + high) / 2;
    if (slices->windows[middle].first < row) low = middle + 1;
    else high = middle;
  }
  return slices->windows + low;
}

// A table, because a vector unit compares faster than it shifts.
static const long spp_lane_bits[SPP_SLICE] = {1, 2, 4, 8, 16, 32, 64, 128};
#define SPP_PRESENT(mask, lane) (((mask) & spp_lane_bits[lane]) != 0)

#define SPP_UNROLLED _Pragma("GCC unroll 8")

// to[lane] = from[at[lane]], built four at a time in registers. Compilers make slower code of the plain loop.
#define SPP_GATHER(to, from, at) { \
  typedef __typeof__(*to) four __attribute__((vector_size(4 * sizeof(*to)), aligned(1))); \
  const __typeof__(*to) *source = from; \
  ((four *)to)[0] = (four){source[at[0]], source[at[1]], source[at[2]], source[at[3]]}; \
  ((four *)to)[1] = (four){source[at[4]], source[at[5]], source[at[6]], source[at[7]]}; \
}
