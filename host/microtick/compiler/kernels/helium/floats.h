#include <arm_mve.h>

#define mt_max_floats(a, b) mt_if_above(a, b, a, b)
#define mt_min_floats(a, b) mt_if_above(b, a, a, b)

/* Four floats at a time, without a table or a branch. */
#if __ARM_FEATURE_MVE & 2
#define mt_lanes() 4
#define mt_each(name, single, x) mt_##name##_floats(x)
#define mt_fma(a, b, sum) vfmaq_f32(sum, a, b)
#define mt_horner vfmasq_n_f32
#define mt_floats(x) ((float32x4_t)vdupq_n_u32((union { float real; uint32_t bits; }){x}.bits))
#define mt_lane(x, lane) (x)[lane]
#define mt_select(is, a, b) ((float32x4_t)vpselq_u32((uint32x4_t)(a), (uint32x4_t)(b), is))
#ifdef __clang__ /* It would compare a constant a as b < a, which Helium takes for true of a NaN. */
#define mt_hidden(a) __extension__({ float32x4_t hidden = a; __asm__("" : "+w"(hidden)); hidden; })
#else
#define mt_hidden(a) a
#endif
#define mt_if_above(a, b, chosen, other) mt_select(vcmpgtq_f32(mt_hidden(a), b), chosen, other)
#define mt_fabs_floats vabsq_f32
#define mt_div_floats(a, d) mt_quotient(a, mt_min_floats(mt_floats(0x1.e6238ep126f), d))
#define mt_quartic(x, a, b, c, d, e) \
  mt_horner(mt_horner(mt_horner(mt_horner(mt_floats(a), x, b), x, c), x, d), x, e)
/* As bytes, they may lie over values of any type. Lanes past the end read as minus infinity. */
#define mt_load(at) ((float32x4_t)vldrbq_u8((const uint8_t *)(at)))
#define mt_store(at, x) vstrbq_u8((uint8_t *)(at), (uint8x16_t)(x))
#define mt_load_some(at, n) \
  mt_select(vctp32q(n), vldrbq_z_u8((const uint8_t *)(at), vctp32q(n)), vdupq_n_u32(0xff800000))
#define mt_store_some(at, x, n) vstrbq_p_u8((uint8_t *)(at), (uint8x16_t)(x), vctp32q(n))

/* The bits of a positive d give its reciprocal within 5%, which is zero at the bound above. */
MT_INLINE float32x4_t mt_quotient(float32x4_t a, float32x4_t d)
{
  float32x4_t y = (float32x4_t)(vdupq_n_u32(0x7ef311c7) - (uint32x4_t)d);
  const float32x4_t error = mt_horner(-d, y, 1.0f);
  y = mt_fma(y, mt_fma(error, error, error), y);
  return a * mt_fma(y, mt_horner(-d, y, 1.0f), y);
}

/* 2^k * exp(rest), with k rounded down, so that its ends are the exponents of 0 and infinity. */
MT_INLINE float32x4_t mt_exp_floats(float32x4_t x)
{
  x = mt_max_floats(mt_floats(-88), x);
  const float32x4_t rounder = mt_floats(0x1.8p23f + 127);
  float32x4_t step = mt_horner(mt_floats(1.442695f), x, -0.49999f) + rounder;
  step = (float32x4_t)vminq_u32((uint32x4_t)step, (uint32x4_t)mt_floats(0x1.8p23f + 255));
  x = mt_fma(step - rounder, mt_floats(-0x1.62ep-1f), x);
  x = mt_fma(step - rounder, mt_floats(-3.1946183e-5f), x);
  float32x4_t p = mt_quartic(x, 0.011669456f, 0.039062515f, 0.16755497f, 0.49987084f, 1.000006f);
  return mt_horner(p, x, 1.0f) * (float32x4_t)((uint32x4_t)step << 23);
}

/* As the scalar one, but only of positive, normal numbers and NaN. */
MT_INLINE float32x4_t mt_log_floats(float32x4_t x)
{
  const int32x4_t k = ((int32x4_t)x - 0x3f3504f3) >> 23;
  const float32x4_t m = (float32x4_t)((uint32x4_t)x - ((uint32x4_t)k << 23)) + (x - x);
  const float32x4_t s = mt_quotient(m - 1, m + 1), z = s * s;
  const float32x4_t series = mt_horner(mt_horner(mt_floats(0.2987f), z, 0.39978f), z, 0.6666677f);
  return mt_fma(vcvtq_f32_s32(k), mt_floats(0.6931472f), s * mt_horner(series, z, 2));
}

/* An odd function x * p / q, which is within 5e-7 of 1 once x * x is past the limit. */
MT_INLINE float32x4_t mt_odd_floats(float32x4_t x, float32x4_t p, float32x4_t q, float limit)
{
  const uint32x4_t sign = vsliq_n_u32(vdupq_n_u32(0x3f800000), (uint32x4_t)x >> 31, 31);
  return mt_if_above(x * x, mt_floats(limit), sign, mt_quotient(x * p, q));
}

MT_INLINE float32x4_t mt_tanh_floats(float32x4_t x)
{
  float32x4_t p = mt_quartic(x * x, 1.33841e-8f, 2.063569e-5f, 3.4974494e-3f, 0.1338268f, 1.0f);
  float32x4_t q = mt_quartic(x * x, 7.790172e-7f, 3.288504e-4f, 0.02588433f, 0.46716002f, 1.0f);
  return mt_odd_floats(x, p, q, 58);
}

MT_INLINE float32x4_t mt_erf_floats(float32x4_t x)
{
  float32x4_t p = mt_quartic(x * x, 3.084608e-4f, 8.660092e-3f, 0.06780507f, 0.3163699f, 1.128379f);
  float32x4_t q = mt_quartic(x * x, 1.795778e-5f, 2.1823e-3f, 0.02492923f, 0.1647014f, 0.6137001f);
  return mt_odd_floats(x, p, mt_horner(q, x * x, 1.0f), 12.7f);
}
#else /* Helium has only integers, and the same formulas take single floats. */
#define float32x4_t float
#define mt_lanes() 1
#define mt_each(name, single, x) single(x)
#define mt_floats(x) (x)
#define mt_lane(x, lane) (x)
#define mt_if_above(a, b, chosen, other) ((a) > (b) ? (chosen) : (other))
#define mt_div_floats(a, d) ((a) / (d))
#define mt_load(at) (*(at))
#define mt_store(at, x) (*(at) = (x))
#define mt_load_some(at, n) mt_load(at)
#define mt_store_some(at, x, n) mt_store(at, x)
#endif
