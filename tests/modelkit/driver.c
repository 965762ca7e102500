/* Runs each model of cases.h on its samples, between guard bytes, and writes the outputs to
 * outputs.bin. On QEMU it is the whole firmware, and uses semihosting. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"

#define GUARD_BYTES 64
#define GUARD 0xA5

#if defined(__arm__) || defined(__riscv)
extern uint8_t arena_space[], stack_top[];
int main(void);

static int semihost(int operation, const void *arguments)
{
#ifdef __riscv
  register int a0 __asm__("a0") = operation;
  register const void *a1 __asm__("a1") = arguments;
  __asm__ volatile(".balign 16\n.option push\n.option norvc\n"
                   "slli zero, zero, 31\n ebreak\n srai zero, zero, 7\n.option pop"
                   : "+r"(a0) : "r"(a1) : "memory");
  return a0;
#else
  register int r0 __asm__("r0") = operation;
  register const void *r1 __asm__("r1") = arguments;
  __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
  return r0;
#endif
}

static void finish(int status)
{
  semihost(0x20, (const int[]){0x20026, status});
}

#if __ARM_ARCH >= 7
/* What stack protection and instrumentation call. The hooks spoil the registers that any function
 * may spoil. They are marked as used, since LTO sees the calls too late. */
#define HOOK __attribute__((used, no_instrument_function))
__attribute__((used)) uintptr_t __stack_chk_guard = 0x5EC0DE00;

HOOK void __stack_chk_fail(void)
{
  finish(6);
  __builtin_trap();
}

HOOK void __cyg_profile_func_enter(void *function, void *caller)
{
  (void)function, (void)caller;
  __asm__ volatile("mov r0, #0; mov r1, #0; mov r2, #0; mov r3, #0" ::: "r0", "r1", "r2", "r3");
}

HOOK void __cyg_profile_func_exit(void *function, void *caller)
{
  __cyg_profile_func_enter(function, caller);
}

/* For -pg. The caller has pushed its lr. */
__asm__(".pushsection .text\n.global __gnu_mcount_nc\n.thumb_func\n"
        "__gnu_mcount_nc: mov ip, lr; pop {lr}; bx ip\n.popsection");
#endif

__attribute__((used)) static void reset(void)
{
#if __ARM_ARCH >= 7
  *(volatile uint32_t *)0xE000ED88 = 0xFu << 20; /* The FPU and MVE are off at reset. */
  __asm__ volatile("dsb; isb");
#endif
  int (*volatile start)(void) = main; /* Inlined, it might save FPU registers too early. */
  finish(start());
}

__attribute__((used, aligned(4))) static void fault(void)
{
  finish(3);
}

#ifdef __riscv
/* 0x2000 switches the FPU on. */
__asm__(".pushsection .vectors, \"ax\"\n la sp, stack_top\n la t0, fault\n csrw mtvec, t0\n"
        "li t0, 0x2000\n csrs mstatus, t0\n tail reset\n.popsection");
#else
__attribute__((section(".vectors"), used)) static const uintptr_t vectors[] = {
    (uintptr_t)stack_top, (uintptr_t)reset, (uintptr_t)fault, (uintptr_t)fault};
#endif

static void save(const void *data, size_t size)
{
  static int file;
  if (!file) {
    file = semihost(0x01, (const uintptr_t[]){(uintptr_t) "outputs.bin", 5, 11});
  }
  semihost(0x05, (const uintptr_t[]){(uintptr_t)file, (uintptr_t)data, size});
}

static uint8_t *allocate(size_t size)
{
  memset(arena_space, GUARD, size + 2 * GUARD_BYTES);
  return arena_space + GUARD_BYTES;
}

static int release(uint8_t *arena, size_t size)
{
  for (int i = 0; i < GUARD_BYTES; i++) {
    if (arena[-1 - i] != GUARD || arena[size + (size_t)i] != GUARD) {
      return 0;
    }
  }
  return 1;
}
#else
#include <stdio.h>

static void save(const void *data, size_t size)
{
  static FILE *file;
  if (!file) {
    file = fopen("outputs.bin", "wb");
  }
  fwrite(data, 1, size, file);
}

/* Exactly the arena's size: AddressSanitizer is the guard. */
static uint8_t *allocate(size_t size)
{
  return memset(malloc(size), GUARD, size);
}

static int release(uint8_t *arena, size_t size)
{
  (void)size;
  free(arena);
  return 1;
}
#endif

/* A frame of other values breaks off, and then the right one comes in calls of changing size. */
static int feed(const struct test_case *test, void *arena, const uint8_t *frame, unsigned sample)
{
  const unsigned dropped = (test->rows + 1) / (2 + sample);
  int status = test->feed(arena, 0, dropped, frame + (test->rows - dropped) * test->row_bytes);
  for (unsigned row = 0, count = 1 + sample; row < test->rows; row += count) {
    count = count % 5 + 1 < test->rows - row ? count % 5 + 1 : test->rows - row;
    status |= test->feed(arena, row, count, frame + row * test->row_bytes);
  }
  return status;
}

int main(void)
{
  const uint8_t *input = samples;
  for (size_t m = 0; m < sizeof cases / sizeof cases[0]; m++) {
    const struct test_case *test = &cases[m];
    uint8_t *arena = allocate(test->arena_bytes);
    test->reset(arena);
    for (int sample = 0; sample < test->samples; sample++) {
      for (const struct span *span = test->inputs; span->size; span++) {
        memcpy(arena + span->offset, input, span->size);
        input += span->size;
      }
      if ((test->feed && feed(test, arena, input, (unsigned)sample)) || test->run(arena)) {
        return 4;
      }
      input += test->rows * test->row_bytes;
      for (const struct span *span = test->outputs; span->size; span++) {
        save(arena + span->offset, span->size);
      }
    }
    if (!release(arena, test->arena_bytes)) {
      return 5;
    }
  }
  return 0;
}
