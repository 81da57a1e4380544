// For a reproducible program: every operation rounds once, and correctly.

#pragma OPENCL FP_CONTRACT OFF

// A device need not round these correctly in floats, but must in doubles, from which a float then rounds correctly.
#ifdef SPP_DOUBLES
#define SPP_EXACT(value) ((double)(value))
#else
#define SPP_EXACT(value) (value)
#endif
