#include <arm_mve.h>

/* The sums of four neighbouring channels over a window. Pitches are in bytes. */
MT_INLINE void mt_sum_window(const int8_t *corner, int32_t rows, int32_t columns,
                             int32_t row_pitch, int32_t pitch, int32_t sums[4])
{
  int32x4_t total = vdupq_n_s32(0);
  for (int32_t y = 0; y < rows; ++y) {
#pragma GCC unroll 4
    for (int32_t x = 0; x < columns; ++x) {
      total = vaddq_s32(total, vldrbq_s32(corner + y * row_pitch + x * pitch));
    }
  }
  vst1q_s32(sums, total);
}

/* The clamped maxima of up to sixteen neighbouring channels over a window. */
MT_INLINE void mt_max_window(const int8_t *corner, int32_t rows, int32_t columns,
                             int32_t row_pitch, int32_t pitch, int8_t *output, int32_t lanes,
                             int32_t low, int32_t high)
{
  int8x16_t best = vdupq_n_s8((int8_t)low);
#pragma GCC unroll 3
  for (int32_t y = 0; y < rows; ++y) {
#pragma GCC unroll 3
    for (int32_t x = 0; x < columns; ++x) {
      best = vmaxq_s8(best, vld1q_s8(corner + y * row_pitch + x * pitch));
    }
  }
  if (high < 127) {
    best = vminq_s8(best, vdupq_n_s8((int8_t)high));
  }
  if (lanes < 16) {
    vstrbq_p_s8(output, best, vctp8q((uint32_t)lanes));
  } else {
    vst1q_s8(output, best);
  }
}
