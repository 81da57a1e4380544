#include <stdint.h>

/* Stores the step from each element to the next, and returns their sum. */
double differences(const double *xs, int64_t count, double *ys, int64_t steps) {
    for (int64_t i = 0; i < steps; i++) ys[i] = xs[i + 1] - xs[i];
    return xs[count - 1] - xs[0];
}
