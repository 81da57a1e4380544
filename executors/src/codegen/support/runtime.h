// Support for the C that spp generates. It must be compiled with -fwrapv.

#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdbool.h>
#include <string.h>

typedef unsigned char uchar;
typedef unsigned int uint;
typedef unsigned long ulong;
_Static_assert(sizeof(long) == 8, "an int of SCL is a long, as in OpenCL");

// An owned column refers to a counted block. Any other is borrowed, and is never changed or freed.
typedef struct { void *data; long length, owned; } spp_column;
typedef union { ulong bits; spp_column column; } spp_value;

typedef struct { long first, last; } spp_stretch;

typedef struct {
  void *context;
  // These two give a block with one reference, or NULL.
  void *(*allocate)(long bytes);
  void *(*grow)(void *data, long bytes);
  void (*free)(void *data);
  // Runs a statement that has no compiled form. If it gives nonzero, the runtime holds a fault.
  int (*call)(void *context, long statement, const spp_value *args, spp_value *results);
  // For a pilot: `next` says which trips to make, of the loops that lie in fewer than `paced_depths` others.
  void *pace;
  spp_stretch (*next)(void *pace, long done, long limit);
  const long *paced_depths;
  // Another thread sets it to end the run.
  const uchar *interrupt;
} spp_runtime;

// What a pass is asked for. A sequential step has only the first.
enum {
  SPP_RUN,       // the partial result of the points first..last, and their part of the results; with `sell`, `other` has
                 // the partial results of its long rows
  SPP_NEUTRAL,   // that of no points
  SPP_COMBINE,   // the partial result followed by `other`
  SPP_CARRY,     // the scans of first..last, with the totals of `other` put in front
  SPP_LONG_ROWS, // in place of the results, a partial result for share number `first` of each long row
};

typedef struct {
  const spp_runtime *runtime;
  long mode, variant, first, last;
  spp_value *args, *results;
  ulong *partial;
  const ulong *other;
  const void *sell;
} spp_task;

// It keeps the small blocks that were released last, since the next point or trip is likely to want the same.
enum { SPP_SPARES = 8, SPP_SPARE_BYTES = 1 << 14 };
typedef struct { const spp_runtime *runtime; ulong *partial; long spare_count; void *spares[SPP_SPARES]; jmp_buf leave; } spp_frame;

#define INT(column) ((long *)(column).data)
#define F64(column) ((double *)(column).data)
#define F32(column) ((float *)(column).data)
#define BOOL(column) ((uchar *)(column).data)
#define SPP_REFERENCES(data) ((long *)(data))[-1]
#define SPP_CAPACITY(data) ((long *)(data))[-2]

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "this compiler insists on fast math, which would change results: set CC to another"
#endif

#define SPP_DOUBLES
#define SPP_INLINE static inline __attribute__((always_inline, unused))
#define SPP_APART static __attribute__((noinline, unused))
#define SPP_RARELY(condition) __builtin_expect(condition, 0)
// At the usual odds of nine to one, GCC makes a conditional move, for which a chain then waits.
#if __GNUC__ >= 9 || __clang_major__ >= 11
#define SPP_USUALLY(condition, outcome) __builtin_expect_with_probability(condition, outcome, 0.99)
#else
#define SPP_USUALLY(condition, outcome) __builtin_expect(condition, outcome)
#endif
// Left to itself, a compiler may fuse the other product of a sum, and so lengthen a chain.
#if defined(__FP_FAST_FMA) || defined(__FMA__)
#define SPP_FMA(a, b, c) _Generic((a) * (b), float: __builtin_fmaf, default: __builtin_fma)(a, b, c)
#else
#define SPP_FMA(a, b, c) ((a) * (b) + (c))
#endif
#define SPP_FAIL(fault, a, b, c) spp_fail(frame, fault, a, b, c)

// Keeps the compiler from vectorising the loop around it, merging its trips, or making a conditional move of a branch.
#define SPP_AS_WRITTEN __asm__("");
#ifdef __clang__
#define SPP_INDEPENDENT
#define SPP_ACROSS_LANES
#else
#define SPP_INDEPENDENT _Pragma("GCC ivdep")
// Unrolling must wait for vectorising, or the compiler forgets that the lanes are independent.
#define SPP_ACROSS_LANES SPP_INDEPENDENT _Pragma("GCC unroll 4")
#endif

SPP_APART __attribute__((cold, noreturn))
void spp_fail(spp_frame *frame, ulong fault, ulong a, ulong b, ulong c) {
  memcpy(frame->partial, (ulong[]){fault, a, b, c}, 4 * sizeof(ulong));
  longjmp(frame->leave, 1);
}

SPP_APART void spp_free_spares(spp_frame *frame) {
  while (frame->spare_count > 0) frame->runtime->free(frame->spares[--frame->spare_count]);
}

// The step stays a function apart, because one that calls setjmp is hardly optimised.
SPP_APART void spp_enter(spp_task *task, void (*step)(spp_frame *, spp_task *, ulong *)) {
  spp_frame frame;
  frame.runtime = task->runtime;
  frame.partial = task->partial;
  if (task->mode != SPP_COMBINE) memset(task->partial, 0, 4 * sizeof(ulong));
  if (task->partial[0]) return;
  frame.spare_count = 0;
  if (!setjmp(frame.leave)) step(&frame, task, task->partial);
  spp_free_spares(&frame);
}

SPP_INLINE void spp_call(spp_frame *frame, long statement, const spp_value *args, spp_value *results) {
  if (frame->runtime->call(frame->runtime->context, statement, args, results)) SPP_FAIL(ULONG_MAX, 0, 0, 0);
}

SPP_INLINE void spp_heed(spp_frame *frame) {
  if (SPP_RARELY(__atomic_load_n(frame->runtime->interrupt, __ATOMIC_RELAXED))) SPP_FAIL(ULONG_MAX, 0, 0, 0);
}

// Moves `trips` on to the next that a counted loop is to make, and gives whether there are any.
SPP_INLINE bool spp_next(spp_frame *frame, long depth, spp_stretch *trips, long limit) {
  const spp_runtime *runtime = frame->runtime;
  spp_heed(frame);
  spp_stretch some = {trips->last, limit - trips->last > 4096 ? trips->last + 4096 : limit};
  *trips = SPP_RARELY(depth < *runtime->paced_depths) ? runtime->next(runtime->pace, trips->last, limit) : some;
  if (trips->first < 0) __builtin_unreachable();
  return trips->first < trips->last;
}

// Reads a flag that another thread sets. That thread also watches this one's stores, so none may be put off.
SPP_INLINE bool spp_poll(spp_column flag) {
  __asm__ volatile("" ::: "memory");
  return __atomic_load_n(BOOL(flag), __ATOMIC_RELAXED);
}

SPP_INLINE spp_column spp_share(spp_column column) {
  if (column.owned) SPP_REFERENCES(column.data)++;
  return column;
}

SPP_APART void spp_free(spp_frame *frame, void *data) {
  if (frame->spare_count == SPP_SPARES) spp_free_spares(frame);
  if (SPP_CAPACITY(data) > SPP_SPARE_BYTES) frame->runtime->free(data);
  else frame->spares[frame->spare_count++] = data;
}

SPP_INLINE void spp_release(spp_frame *frame, spp_column column) {
  if (column.owned && --SPP_REFERENCES(column.data) == 0) spp_free(frame, column.data);
}

SPP_INLINE bool spp_is_unique(spp_column column) { return column.owned && SPP_REFERENCES(column.data) == 1; }

// Below, `size` is the bytes of an element, and `fault` is what to report if memory runs out.

SPP_APART void *spp_block(spp_frame *frame, long fault, long size, long length) {
  long bytes;
  if (__builtin_mul_overflow(length, size, &bytes)) SPP_FAIL(fault, length, 0, 0);
  for (long k = frame->spare_count - 1; k >= 0; k--) {
    void *spare = frame->spares[k];
    if (SPP_CAPACITY(spare) < bytes || SPP_CAPACITY(spare) / 2 > bytes) continue;
    frame->spares[k] = frame->spares[--frame->spare_count];
    SPP_REFERENCES(spare) = 1;
    return spare;
  }
  void *data = frame->runtime->allocate(bytes);
  if (!data) SPP_FAIL(fault, length, 0, 0);
  return data;
}

// Makes room for `length` elements in a unique block, and for as many again if it can.
SPP_APART void *spp_grown(spp_frame *frame, long fault, long size, void *data, long length) {
  void *grown = frame->runtime->grow(data, 2 * length * size);
  if (!grown) grown = frame->runtime->grow(data, length * size);
  if (!grown) SPP_FAIL(fault, length, 0, 0);
  return grown;
}

SPP_INLINE spp_column spp_allocate(spp_frame *frame, long fault, long size, long length) {
  return (spp_column){spp_block(frame, fault, size, length), length, 1};
}

SPP_INLINE spp_column spp_literal(spp_frame *frame, long fault, long size, long length, const void *items) {
  spp_column column = spp_allocate(frame, fault, size, length);
  if (length > 0) memcpy(column.data, items, length * size);
  return column;
}

// Trades a reference for a new column of `length` that starts with its first `kept` elements.
SPP_INLINE spp_column spp_detach(spp_frame *frame, long fault, long size, spp_column column, long kept,
                                 long length) {
  spp_column copy = spp_allocate(frame, fault, size, length);
  if (kept > 0) memcpy(copy.data, column.data, kept * size);
  spp_release(frame, column);
  return copy;
}

SPP_INLINE spp_column spp_unique(spp_frame *frame, long fault, long size, spp_column column) {
  if (SPP_RARELY(!spp_is_unique(column)))
    return spp_detach(frame, fault, size, column, column.length, column.length);
  return column;
}

// Gives a unique column another length.
SPP_INLINE spp_column spp_resize(spp_frame *frame, long fault, long size, spp_column column, long length) {
  if (SPP_RARELY(length * size > SPP_CAPACITY(column.data)))
    column.data = spp_grown(frame, fault, size, column.data, length);
  column.length = length;
  return column;
}

// The columns of one sink grow by the same steps, so the length of one tells whether all have room.
SPP_INLINE spp_column spp_lengthen(spp_frame *frame, long fault, long size, spp_column column) {
  return spp_resize(frame, fault, size, column, column.length + column.length / 8 + 16);
}

SPP_INLINE spp_column spp_paste(spp_frame *frame, long fault, long size, spp_column column, long at,
                                spp_column source, long from, long count, bool truncate) {
  long length = truncate || at + count > column.length ? at + count : column.length;
  if (spp_is_unique(column)) column = spp_resize(frame, fault, size, column, length);
  else column = spp_detach(frame, fault, size, column, length > at + count ? length : at, length);
  if (count > 0) memcpy((char *)column.data + at * size, (char *)source.data + from * size, count * size);
  return column;
}
