// Copies some runs of a column, whose elements have `size` bytes each, to `packed`; or back, if it `unpacks`.
kernel void spp_pack(long count, long size, long unpacks, long runs, global const long2 *starts,
                     global uchar *column, long origin, global uchar *packed) {
  const long k = get_global_id(0);
  if (k >= count) return;
  // Each run has its start among the packed elements, and then in the column.
  long first = 0, end = runs;
  while (end - first > 1) {
    const long middle = (first + end) / 2;
    if (starts[middle].x <= k) first = middle;
    else end = middle;
  }
  global uchar *own = column + (starts[first].y + k - starts[first].x - origin) * size, *slot = packed + k * size;
  for (long byte = 0; byte < size; byte++) {
    if (unpacks) own[byte] = slot[byte];
    else slot[byte] = own[byte];
  }
}
