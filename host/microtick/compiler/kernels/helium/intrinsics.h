#include <arm_mve.h>

MT_INLINE void mt_copy_vector(int8_t *target, const int8_t *source)
{
  vst1q_s8(target, vld1q_s8(source));
}

MT_INLINE void mt_fill_vector(int8_t *target, int32_t value)
{
  vst1q_s8(target, vdupq_n_s8((int8_t)value));
}
