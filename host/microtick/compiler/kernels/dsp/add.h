/* sum + (factor * the low halfword >> 16) */
MT_INLINE int32_t mt_smlawb(int32_t factor, int32_t pair, int32_t sum)
{
  __asm__("smlawb %0, %1, %2, %3" : "=r"(sum) : "r"(factor), "r"(pair), "r"(sum));
  return sum;
}

/* sum + (factor * the high halfword >> 16) */
MT_INLINE int32_t mt_smlawt(int32_t factor, int32_t pair, int32_t sum)
{
  __asm__("smlawt %0, %1, %2, %3" : "=r"(sum) : "r"(factor), "r"(pair), "r"(sum));
  return sum;
}

MT_INLINE int8_t mt_shift_and_clamp(int32_t sum, int32_t shift, int32_t low, int32_t high)
{
  sum = (int32_t)__builtin_arm_ssat(sum >> shift, 8);
  sum = low > -128 && sum < low ? low : sum;
  return (int8_t)(high < 127 && sum > high ? high : sum);
}

/* clamp((a * first >> 8) + (b * second >> 8) + offset >> shift). SMLAW shifts by 16, so each
 * value is taken as the top byte of a halfword. */
MT_INLINE void mt_weighted_sum(const int8_t *a, const int8_t *b, int8_t *output, int32_t count,
                               int32_t first, int32_t second, int32_t offset, int32_t shift,
                               int32_t low, int32_t high)
{
  const uint32_t top_bytes = 0xFF00FF00;
  for (const int8_t *end = a + (count & ~3); a != end; a += 4, b += 4, output += 4) {
    const uint32_t a_word = (uint32_t)mt_load_word(a), b_word = (uint32_t)mt_load_word(b);
#pragma GCC unroll 2
    for (int byte = 0; byte < 2; ++byte) {
      const int32_t a_pair = (int32_t)(a_word << (8 - 8 * byte) & top_bytes);
      const int32_t b_pair = (int32_t)(b_word << (8 - 8 * byte) & top_bytes);
      const int32_t bottom = mt_smlawb(second, b_pair, mt_smlawb(first, a_pair, offset));
      const int32_t top = mt_smlawt(second, b_pair, mt_smlawt(first, a_pair, offset));
      output[byte] = mt_shift_and_clamp(bottom, shift, low, high);
      output[byte + 2] = mt_shift_and_clamp(top, shift, low, high);
    }
  }
  for (int32_t i = 0; i < (count & 3); ++i) {
    const int32_t sum = mt_smlawb(second, b[i] * 256, mt_smlawb(first, a[i] * 256, offset));
    output[i] = mt_shift_and_clamp(sum, shift, low, high);
  }
}
