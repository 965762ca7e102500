/* sum + a * b, in one instruction where the FPU has it. */
MT_INLINE float mt_multiply_add(float a, float b, float sum)
{
#if defined(__GNUC__) && defined(__ARM_FEATURE_FMA)
  return __builtin_fmaf(a, b, sum);
#else
  return sum + a * b;
#endif
}
