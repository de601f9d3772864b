// What the harness and compiled code need of the system on big-endian Power, without a C library.
#include <stdarg.h>

enum { EXIT = 1, READ_CALL = 3, WRITE_CALL = 4, GETPID = 20, KILL = 37, SETRLIMIT = 75, MMAP = 90,
       MUNMAP = 91, MPROTECT = 125, CLOCK_GETTIME = 246 };

static long system_call(long number, const long arguments[6]) {
  register long r0 __asm__("r0") = number, r3 __asm__("r3") = arguments[0], r4 __asm__("r4") = arguments[1],
                r5 __asm__("r5") = arguments[2], r6 __asm__("r6") = arguments[3], r7 __asm__("r7") = arguments[4],
                r8 __asm__("r8") = arguments[5];
  __asm__ volatile("sc; bns+ 1f; li 3, -1; 1:"
                   : "+r"(r0), "+r"(r3), "+r"(r4), "+r"(r5), "+r"(r6), "+r"(r7), "+r"(r8)
                   :
                   : "r9", "r10", "r11", "r12", "cr0", "ctr", "xer", "memory");
  return r3;
}

#define SYSTEM(number, ...) system_call(number, (long[6]){__VA_ARGS__})
#define _exit(status) SYSTEM(EXIT, status)
#define read(file, data, length) SYSTEM(READ_CALL, file, (long)data, length)
#define write(file, data, length) SYSTEM(WRITE_CALL, file, (long)data, length)
#define mmap(...) ((char *)SYSTEM(MMAP, __VA_ARGS__))
#define munmap(start, length) SYSTEM(MUNMAP, (long)start, length)
#define mprotect(start, length, access) SYSTEM(MPROTECT, (long)start, length, access)

int main(void);
void free(void *);
void _start(void) { main(); }
void abort(void) { SYSTEM(KILL, SYSTEM(GETPID, 0), 6 /* SIGABRT */); }

static void set_up(void) { SYSTEM(SETRLIMIT, 4 /* RLIMIT_CORE */, (long)(long[2]){0, 0}); }
static void flush_output(void) {}

static int64_t nanoseconds(void) {
  long now[2];
  SYSTEM(CLOCK_GETTIME, 1 /* CLOCK_MONOTONIC */, (long)now);
  return now[0] * 1000000000 + now[1];
}

void *memmove(void *to, const void *from, size_t length) {
  for (size_t i = 0; i < length; i++) {
    size_t at = to < from ? i : length - 1 - i;
    ((char *)to)[at] = ((const char *)from)[at];
  }
  return to;
}

void *memcpy(void *to, const void *from, size_t length) { return memmove(to, from, length); }

void *memset(void *to, int byte, size_t length) {
  while (length--) ((char *)to)[length] = byte;
  return to;
}

int dprintf(int file, const char *format, const char *line) {
  while (*line) write(file, line++, 1);
  return write(file, "\n", 1);
}

static void put(char letter) { write(1, &letter, 1); }

static void put_text(const char *text) {
  while (*text) put(*text++);
}

static void put_digits(uint64_t number, int base, int at_least) {
  if (number >= base || at_least > 1) put_digits(number / base, base, at_least - 1);
  put("0123456789abcdef"[number % base]);
}

// As %g: six significant digits.
static void put_float(double value) {
  if (__builtin_signbit(value)) put('-'), value = -value;
  if (value == 0 || value - value != 0) return put_text(value == 0 ? "0" : value > 0 ? "inf" : "nan");
  int exponent = 5;
  for (; value < 1e5; exponent--) value *= 10;
  for (; value >= 999999.5; exponent++) value /= 10;
  int scientific = exponent < -4 || exponent > 5, decimals = scientific ? 5 : 5 - exponent;
  uint64_t digits = value + 0x1p52 - 0x1p52, unit = 1;
  for (; decimals && digits % 10 == 0; decimals--) digits /= 10;
  for (int i = 0; i < decimals; i++) unit *= 10;
  put_digits(digits / unit, 10, 1);
  if (decimals) put('.'), put_digits(digits % unit, 10, decimals);
  if (scientific) put_text(exponent < 0 ? "e-" : "e+"), put_digits(exponent < 0 ? -exponent : exponent, 10, 2);
}

// Knows %s, %g, %ld, %lu and %lx, which are all that runner.c uses.
static void printf(const char *format, ...) {
  va_list values;
  va_start(values, format);
  for (; *format; format++) {
    if (*format != '%') put(*format);
    else if (*++format == 's') put_text(va_arg(values, char *));
    else if (*format == 'g') put_float(va_arg(values, double));
    else {
      uint64_t number = va_arg(values, uint64_t);
      if (*++format == 'd' && (int64_t)number < 0) put('-'), number = -number;
      put_digits(number, *format == 'x' ? 16 : 10, 1);
    }
  }
  va_end(values);
}

void puts(const char *line) { printf("%s\n", line); }
