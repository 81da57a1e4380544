// Copies the elements of a column that `at` lists, of `size` bytes each, to `packed`; or back, if it `unpacks`.
kernel void spp_pack(long count, long size, long unpacks, global const long *at, global uchar *column, long origin,
                     global uchar *packed) {
  const long k = get_global_id(0);
  if (k >= count) return;
  global uchar *own = column + (at[k] - origin) * size, *slot = packed + k * size;
  for (long byte = 0; byte < size; byte++) {
    if (unpacks) own[byte] = slot[byte];
    else slot[byte] = own[byte];
  }
}
