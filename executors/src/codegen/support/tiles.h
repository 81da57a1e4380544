// The sizes with which a generalised matrix product is cut into blocks, panels and tiles.

// A row of a tile is two vectors.
#if defined(__AVX512F__)
#define SPP_TILE_BYTES 128
#elif defined(__AVX__)
#define SPP_TILE_BYTES 64
#else
#define SPP_TILE_BYTES 32
#endif

// The rows of one tile stay in the first cache for this many steps, and a panel of this many columns in the second.
#define SPP_PANEL_STEPS 256
#define SPP_PANEL_COLUMNS 128
// A sum of this many floats is off by less than 1e-5.
#define SPP_SINGLE_STEPS 128
// Rows a power of two apart would share their cache sets.
#define SPP_PANEL_PITCH (SPP_PANEL_STEPS + 8)

// A block has whole rows. The more it has, the less often the columns are packed.
#define SPP_BLOCK_ROWS 512
#define SPP_BLOCK_POINTS (1L << 20)

SPP_INLINE long spp_round_up(long count, long unit) { return (count + unit - 1) / unit * unit; }

// Whether the points first..last are whole rows, with enough work in each plane to pay for packing.
SPP_INLINE bool spp_tiles_pay(long first, long last, long height, long width, long steps) {
  if (width < 4 || width > SPP_BLOCK_POINTS || first % width || last % width) return false;
  long rows = spp_min(height, (last - first) / width);
  return rows >= 4 && rows * width >= 16384 / steps;
}

// The rows of the block that starts at row `top`. It ends with its plane or at `bottom`, if not before.
SPP_INLINE long spp_block_rows(long top, long bottom, long height, long width, long tile_rows) {
  long most = spp_round_up(spp_min(SPP_BLOCK_ROWS, SPP_BLOCK_POINTS / width), tile_rows);
  return spp_min(most, spp_min(bottom - top, height - top % height));
}
