// Preloaded into each rank, it prints at the end: the messages that the rank sent and received, their bytes, and the most heap
// that the program's own code held at any of them.
#define _GNU_SOURCE
#include <link.h>
#include <malloc.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdio.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static long messages, bytes, most;
static atomic_long held;
static size_t first, last;

// The program is the first object.
static int find_program(struct dl_phdr_info *object, size_t size, void *unused) {
  first = object->dlpi_addr;
  for (const ElfW(Phdr) *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
    if (part->p_flags & PF_X) last = first + part->p_vaddr + part->p_memsz;
  return 1;
}

__attribute__((constructor)) static void start(void) { dl_iterate_phdr(find_program, NULL); }

static void *noted(void *block, int sign, void *caller) {
  if (first <= (size_t)caller && (size_t)caller < last) held += sign * (long)malloc_usable_size(block);
  return block;
}

#define CALLER __builtin_return_address(0)
void *malloc(size_t size) { return noted(__libc_malloc(size), 1, CALLER); }
void *calloc(size_t count, size_t size) { return noted(__libc_calloc(count, size), 1, CALLER); }
void *realloc(void *block, size_t size) { return noted(__libc_realloc(noted(block, -1, CALLER), size), 1, CALLER); }
void free(void *block) { __libc_free(noted(block, -1, CALLER)); }

static void count(long elements, MPI_Datatype type) {
  int size;
  PMPI_Type_size(type, &size);
  messages++, bytes += elements * size;
  if (held > most) most = held;
}

int MPI_Isend(const void *from, int n, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request) {
  count(n, type);
  return PMPI_Isend(from, n, type, peer, tag, comm, request);
}

int MPI_Irecv(void *to, int n, MPI_Datatype type, int peer, int tag, MPI_Comm comm, MPI_Request *request) {
  count(n, type);
  return PMPI_Irecv(to, n, type, peer, tag, comm, request);
}

int MPI_Allgather(const void *from, int n, MPI_Datatype type, void *to, int each, MPI_Datatype to_type, MPI_Comm comm) {
  int ranks;
  PMPI_Comm_size(comm, &ranks);
  count((long)each * ranks, to_type);
  return PMPI_Allgather(from, n, type, to, each, to_type, comm);
}

int MPI_Finalize(void) {
  fprintf(stderr, "counted %ld %ld %ld\n", messages, bytes, most);
  return PMPI_Finalize();
}
