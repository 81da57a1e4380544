// Lays out the rows of a nested array so that neighbouring work-items read neighbouring entries.
//
// A slice is 32 neighbouring rows, its lanes. It is folded in steps, each of which takes the next entry of the
// lanes in its mask. The entries of a step lie side by side, with no padding. In a DIA slice the indices of a
// step are all the same distance from their rows, and are not stored. Long rows take part in no step.

#define SPP_SLICE 32
#define SPP_LONG_ROW 256
// Steps come in runs of this many, whose loads are under way together.
#define SPP_RUN 4

typedef struct __attribute__((aligned(16))) { uint entry, step, shape, long_rows; } spp_slice;
typedef struct __attribute__((aligned(8))) { uint mask; int delta; } spp_step;
#define SPP_STEPS(slice) ((slice).shape >> 1)
#define SPP_BANDED(slice) ((slice).shape & 1)

#define SPP_ROWS long first, long last, global const long *offsets, long offsets_origin
#define SPP_INDEX global const long *index, long index_origin
#define SPP_OFFSET(row) offsets[min((long)(row), last) - offsets_origin]

// Writes at most `most` steps of the slice from `row`, unless `steps` is null. It gives the number needed, or more
// than `most`. With no index, each step takes an entry from every lane that has one.
static uint spp_steps(long row, SPP_ROWS, SPP_INDEX, uint long_rows, uint most, global spp_step *steps) {
  ushort taken[SPP_SLICE] = {0};
  for (uint count = 0;; count++) {
    spp_step step = {0, INT_MAX};
    for (uint lane = 0; lane < SPP_SLICE; lane++) {
      const long entry = SPP_OFFSET(row + lane) + taken[lane];
      if (long_rows >> lane & 1 || entry == SPP_OFFSET(row + lane + 1)) continue;
      const int delta = index ? index[entry - index_origin] - (row + lane) : 0;
      if (delta < step.delta) step = (spp_step){0, delta};
      if (delta == step.delta) step.mask |= 1u << lane;
    }
    if (!step.mask) return count;
    if (count == most) return count + 1;
    if (steps) steps[count] = step;
    for (uint lane = 0; lane < SPP_SLICE; lane++) taken[lane] += step.mask >> lane & 1;
  }
}

// For each slice: its least and greatest index, clamped to -1..INT_MAX, then its shape and its long rows.
kernel void spp_measure_slices(SPP_ROWS, SPP_INDEX, global int4 *measures) {
  const long row = first + get_global_id(0) * SPP_SLICE;
  if (row >= last) return;
  uint long_rows = 0, longest = 0, entries = 0;
  for (uint lane = 0; lane < SPP_SLICE; lane++) {
    const long length = SPP_OFFSET(row + lane + 1) - SPP_OFFSET(row + lane);
    if (length > SPP_LONG_ROW) long_rows |= 1u << lane;
    else longest = max(longest, (uint)length), entries += length;
  }
  long least = INT_MAX, greatest = -1;
  for (long entry = SPP_OFFSET(row), end = SPP_OFFSET(row + SPP_SLICE); index && entry < end; entry++) {
    least = min(least, index[entry - index_origin]);
    greatest = max(greatest, index[entry - index_origin]);
  }
  // A DIA block must take fewer bytes than the indices, and not many more steps.
  const uint most = min(2 * longest, entries / 2);
  const uint dia_block =
      index ? spp_steps(row, first, last, offsets, offsets_origin, index, index_origin, long_rows, most, 0) : longest;
  const bool is_dia = !index || dia_block <= most;
  const uint steps = ((is_dia ? dia_block : longest) + SPP_RUN - 1) / SPP_RUN * SPP_RUN;
  measures[get_global_id(0)] =
      (int4)((int)max(least, -1L), (int)min(greatest, (long)INT_MAX), steps << 1 | is_dia, long_rows);
}

kernel void spp_fill_steps(SPP_ROWS, SPP_INDEX, global spp_slice *slices, global spp_step *steps) {
  const long row = first + get_global_id(0) * SPP_SLICE;
  if (row >= last) return;
  global spp_slice *slice = slices + get_global_id(0);
  slice->entry = SPP_OFFSET(row) - SPP_OFFSET(first);
  steps += slice->step;
  uint count = spp_steps(row, first, last, offsets, offsets_origin, SPP_BANDED(*slice) ? index : 0, index_origin,
                         slice->long_rows, SPP_STEPS(*slice), steps);
  while (count < SPP_STEPS(*slice)) steps[count++] = (spp_step){0, 0};
}

// Copies a column of the rows, of `size` bytes an element, into its places. `narrows` keeps 32 bits of an index.
kernel void spp_fill_entries(SPP_ROWS, global const spp_slice *slices, global const spp_step *steps, long size,
                             long narrows, global const uchar *from, long from_origin, global uchar *to) {
  const long row = first + get_global_id(0);
  if (row >= last) return;
  const spp_slice slice = slices[get_global_id(0) / SPP_SLICE];
  const uint lane = 1u << get_global_id(0) % SPP_SLICE;
  long source = SPP_OFFSET(row) - from_origin, entry = slice.entry;
  for (uint k = 0; k < SPP_STEPS(slice); k++) {
    const uint mask = steps[slice.step + k].mask;
    const long place = entry + popcount(mask & (lane - 1));
    entry += popcount(mask);
    if (!(mask & lane)) continue;
    if (narrows) ((global uint *)to)[place] = ((global const long *)from)[source++];
    else if (size == 8) ((global ulong *)to)[place] = ((global const ulong *)from)[source++];
    else if (size == 4) ((global uint *)to)[place] = ((global const uint *)from)[source++];
    else to[place] = from[source++];
  }
}
