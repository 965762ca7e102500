#include <arm_mve.h>

/* clamp((a * first >> 8) + (b * second >> 8) + offset >> shift). VQDMULH shifts by 31, so each
 * value is first moved up by 23 bits. */
MT_INLINE void mt_weighted_sum(const int8_t *a, const int8_t *b, int8_t *output, int32_t count,
                               int32_t first, int32_t second, int32_t offset, int32_t shift,
                               int32_t low, int32_t high)
{
  __asm__ volatile(
      "  dlstp.32 lr, %[count]\n"
      "1:\n"
      "  vldrb.s32 q0, [%[a]], #4\n"
      "  vshl.i32 q0, q0, #23\n"
      "  vqdmulh.s32 q0, q0, %[first]\n"
      "  vldrb.s32 q1, [%[b]], #4\n"
      "  vshl.i32 q1, q1, #23\n"
      "  vqdmulh.s32 q1, q1, %[second]\n"
      "  vadd.i32 q0, q0, %q[offset]\n"
      "  vadd.i32 q0, q0, q1\n"
      "  vshl.s32 q0, %[shift]\n"
      "  vmax.s32 q0, q0, %q[low]\n"
      "  vmin.s32 q0, q0, %q[high]\n"
      "  vstrb.32 q0, [%[output]], #4\n"
      "  letp lr, 1b\n"
      : [a] "+&l"(a), [b] "+&l"(b), [output] "+&l"(output)
      : [count] "r"(count), [first] "r"(first), [second] "r"(second), [shift] "r"(-shift),
        [offset] "w"(vdupq_n_s32(offset)), [low] "w"(vdupq_n_s32(low)),
        [high] "w"(vdupq_n_s32(high))
      : "lr", "d0", "d1", "d2", "d3", "cc", "memory");
}
