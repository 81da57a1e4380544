// The stretch of a run of points over which lines keep within limits. A line has `value` at the middle of the run.

typedef struct { long from, to, middle; } spp_stretch;

// The limits count only if the relation `holds` at the middle. Distances are unsigned, so that a line that keeps
// within the limits has not wrapped on the way.
SPP_INLINE void spp_keep(spp_stretch *stretch, long value, long slope, bool holds, ulong least, ulong most) {
  if (!holds) stretch->to = stretch->from;
  if (stretch->from >= stretch->to || slope == 0) return;
  ulong up = most - value, down = value - least, step = slope < 0 ? -(ulong)slope : (ulong)slope;
  ulong ahead = (slope > 0 ? up : down) / step, behind = (slope > 0 ? down : up) / step;
  if (ahead < (ulong)(stretch->to - stretch->middle)) stretch->to = stretch->middle + ahead + 1;
  if (behind < (ulong)(stretch->middle - stretch->from)) stretch->from = stretch->middle - behind;
}

#define SPP_AT_LEAST(stretch, value, slope, other) spp_keep(stretch, value, slope, (value) >= (other), other, LONG_MAX)
#define SPP_AT_MOST(stretch, value, slope, other) spp_keep(stretch, value, slope, (value) <= (other), LONG_MIN, other)
#define SPP_ABOVE(stretch, value, slope, other) \
  spp_keep(stretch, value, slope, (value) > (other), (ulong)(other) + 1, LONG_MAX)
#define SPP_BELOW(stretch, value, slope, other) \
  spp_keep(stretch, value, slope, (value) < (other), LONG_MIN, (ulong)(other) - 1)
#define SPP_APART_FROM(stretch, value, slope, other) \
  ((value) < (other) ? SPP_BELOW(stretch, value, slope, other) : SPP_ABOVE(stretch, value, slope, other))
