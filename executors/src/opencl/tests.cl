// Hand-written kernels with the signatures of generated ones.

#define PASS long mode, long first, long last, long chunk, long items, global ulong *records
#define COLUMN(name) global long *name, long name##_origin
#define AT(name, i) name[(i) - name##_origin]
#define POINTS(lanes) \
    for (long t = 0, i = first + g / lanes * lanes * chunk + g % lanes; \
         t < chunk && i < last; t++, i += lanes)

// out[i] = factor * i
kernel void spp_step_0(PASS, ulong factor, COLUMN(out)) {
    long g = get_global_id(0);
    if (g >= items) return;
    POINTS(SPP_LANES) AT(out, i) = (long)factor * i;
}

// The sum of xs; a negative element is a fault.
kernel void spp_step_1(PASS, COLUMN(xs)) {
    long g = get_global_id(0);
    if (g >= items) return;
    global ulong *record = records + 5 * g;
    record[0] = record[4] = 0;
    POINTS(SPP_LANES) {
        if (AT(xs, i) < 0) {
            record[0] = 1;
            record[1] = AT(xs, i);
            return;
        }
        record[4] += AT(xs, i);
    }
}

kernel void spp_fold_1(long count, long per, global const ulong *from, global ulong *to, COLUMN(xs)) {
    long g = get_global_id(0);
    if (g * per >= count) return;
    to += 5 * g;
    to[0] = to[4] = 0;
    for (long r = g * per; r < min(count, (g + 1) * per) && !to[0]; r++) {
        to[0] = from[5 * r];
        to[1] = from[5 * r + 1];
        to[4] += from[5 * r + 4];
    }
}

// out[i + 1] = first + ... + i, after the carry.
kernel void spp_step_2(PASS, COLUMN(out)) {
    long g = get_global_id(0);
    if (g >= items) return;
    long sum = mode ? records[5 * g + 4] : 0;
    POINTS(1) {
        sum += i;
        if (mode) AT(out, i + 1) = sum;
    }
    records[5 * g] = 0;
    records[5 * g + 4] = sum;
}
