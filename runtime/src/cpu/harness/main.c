// Serves the commands of process.rs, on the socket that is its standard input.
// It is compiled for every run, so it includes no system header that it can do without.
#include <stddef.h>
#include <stdint.h>

void __matrix_call(int64_t function, int64_t *frame);

#if __STDC_HOSTED__
#include "hosted.c"
#else
#include "freestanding.c"
#endif
#include "runner.c"
#ifdef MODEL
#include "amx.c"
#endif

// A multiple of every Linux page size.
enum { PAGE = 1 << 16 };
enum { NO_ACCESS = 0, READ_WRITE = 3, PRIVATE_ANONYMOUS = 0x22 };

// A page with this record, a guard page, the data's pages and another guard page.
struct mapping {
  size_t length;
  struct mapping *next;
};

static char *map_guarded(size_t length, int ends_at_guard) {
  size_t pages = length / PAGE * PAGE + (length % PAGE ? PAGE : 0), whole = pages + 4 * PAGE;
  if (whole < length) return 0;
  char *mapped = mmap(0, whole, NO_ACCESS, PRIVATE_ANONYMOUS, -1, 0);
  if (mapped == (char *)-1) return 0;
  char *start = mapped + (-(uintptr_t)mapped % PAGE), *data = start + 2 * PAGE;
  if (start != mapped) munmap(mapped, start - mapped);
  if (mprotect(start, PAGE, READ_WRITE) || (pages && mprotect(data, pages, READ_WRITE))) return 0;
  ((struct mapping *)start)->length = mapped + whole - start;
  return ends_at_guard ? data + pages - length : data;
}

static struct mapping *mapping_of(void *data) {
  return (struct mapping *)((uintptr_t)data / PAGE * PAGE - 2 * PAGE);
}

#ifdef GUARD_HEAP
#define HEAP(name) __wrap_##name
#elif !__STDC_HOSTED__
#define HEAP(name) name
#endif

#ifdef HEAP
void *HEAP(malloc)(size_t length) { return map_guarded((length + 15) / 16 * 16, 1); }

void *HEAP(calloc)(size_t count, size_t size) { return HEAP(malloc)(count * size); }

void HEAP(free)(void *data) {
  if (data) munmap(mapping_of(data), mapping_of(data)->length);
}
#endif

static void transfer(void *data, int64_t length, int sends) {
  for (char *at = data, *end = at + length; at < end;) {
    long moved = sends ? write(0, at, end - at) : read(0, at, end - at);
    if (moved <= 0) _exit(sends);
    at += moved;
  }
}

static void receive(void *data, int64_t length) { transfer(data, length, 0); }
static void reply(void *data, int64_t length) { transfer(data, length, 1); }

// The buffers of the current call.
static struct mapping *placed;

static void place(int64_t length, int ends_at_guard) {
  char *data = map_guarded(length, ends_at_guard);
  if (!data) abort();
  mapping_of(data)->next = placed;
  placed = mapping_of(data);
  receive(data, length);
  reply(&data, sizeof data);
}

static void release(void) {
  while (placed) {
    struct mapping *first = placed;
    placed = first->next;
    munmap(first, first->length);
  }
}

static void run(int64_t function, int64_t words) {
  int64_t frame[words + 1];
  receive(frame, words * 8);
  int64_t start = nanoseconds();
  __matrix_call(function, frame);
  frame[words] = nanoseconds() - start;
  flush_output();
  reply(frame, sizeof frame);
}

enum command { PLACE, READ, RUN, FREE, RELEASE };

int main(void) {
  set_up();
  for (;;) {
    int64_t request[3];
    receive(request, sizeof request);
    switch ((enum command)request[0]) {
    case PLACE: place(request[1], request[2]); break;
    case READ: reply((void *)request[1], request[2]); break;
    case RUN: run(request[1], request[2]); break;
    case FREE: free((void *)request[1]); break;
    case RELEASE: release(); break;
    }
  }
}
