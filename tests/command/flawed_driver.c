// An OpenCL library that passes every call on to the real one, but has the flaw that $FLAW names.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_BUFFER = 0x1010, MEMORY = 0x101f, EXTENSIONS = 0x1030, ALLOCATION_FAILURE = -4 };

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int has(const char *flaw) { return strcmp(getenv("FLAW"), flaw) == 0; }

int clGetDeviceInfo(void *device, unsigned key, size_t size, void *value, size_t *length) {
    int status = REAL(clGetDeviceInfo)(device, key, size, value, length);
    if (status == 0 && value && key == LARGEST_BUFFER && has("small buffers")) *(uint64_t *)value = 8000;
    if (status == 0 && value && key == MEMORY && has("small memory")) *(uint64_t *)value = 1000000;
    if (status == 0 && value && key == EXTENSIONS && has("no doubles")) {
        for (char *name; (name = strstr(value, "cl_khr_fp64"));) name[0] = 'x';
    }
    return status;
}

void *clCreateProgramWithSource(void *context, unsigned count, const char **texts, size_t *lengths, int *status) {
    const char *head = has("no doubles") ? "#undef cl_khr_fp64\n#define double no_such_type\n"
                       : has("no build") ? "#error the compiler is flawed\n"
                                         : "\n";
    if (count != 1) abort();
    const char *both[] = {head, texts[0]};
    size_t both_lengths[] = {0, lengths ? lengths[0] : 0};
    return REAL(clCreateProgramWithSource)(context, 2, both, both_lengths, status);
}

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status) {
    if (!has("no memory") || size < 4000) return REAL(clCreateBuffer)(context, flags, size, host, status);
    *status = ALLOCATION_FAILURE;
    return NULL;
}
