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
