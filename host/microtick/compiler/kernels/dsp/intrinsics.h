/* Four bytes from any address. */
MT_INLINE int32_t mt_load_word(const void *source)
{
  int32_t word;
  __builtin_memcpy(&word, source, sizeof word);
  return word;
}

/* Bytes 0 and 2 as two int16. */
MT_INLINE int32_t mt_even_bytes(int32_t word)
{
  int32_t pair;
  __asm__("sxtb16 %0, %1" : "=r"(pair) : "r"(word));
  return pair;
}

/* Bytes 1 and 3 as two int16. */
MT_INLINE int32_t mt_odd_bytes(int32_t word)
{
  int32_t pair;
  __asm__("sxtb16 %0, %1, ror #8" : "=r"(pair) : "r"(word));
  return pair;
}

MT_INLINE int32_t mt_pair(int32_t low, int32_t high)
{
  int32_t pair;
  __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(pair) : "r"(low), "r"(high));
  return pair;
}

#define MT_THREE_OPERANDS(instruction)                                                  \
  MT_INLINE int32_t mt_##instruction(int32_t a, int32_t b, int32_t sum)                 \
  {                                                                                     \
    __asm__(#instruction " %0, %1, %2, %3" : "=r"(sum) : "r"(a), "r"(b), "r"(sum));     \
    return sum;                                                                         \
  }

MT_THREE_OPERANDS(smlad)  /* sum + a.low * b.low + a.high * b.high */
MT_THREE_OPERANDS(smlawb) /* sum + (a * b.low >> 16) */
MT_THREE_OPERANDS(smlawt) /* sum + (a * b.high >> 16) */
MT_THREE_OPERANDS(smmlar) /* sum + (a * b + 2^31 >> 32) */
