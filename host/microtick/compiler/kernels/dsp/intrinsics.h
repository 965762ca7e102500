/* Four bytes from any address. */
MT_INLINE int32_t mt_load_word(const void *source)
{
  int32_t word;
  __builtin_memcpy(&word, source, sizeof word);
  return word;
}

/* In these three the index becomes part of the instruction. If GCC could see where the pointer comes
 * from, it would add the index to that first, which costs up to three cycles. */
MT_INLINE int32_t mt_word_at(const void *words, int32_t index)
{
  __asm__("" : "+r"(words));
  return mt_load_word((const uint8_t *)words + 4 * index);
}

MT_INLINE void mt_store_word(int32_t *words, int32_t index, int32_t word)
{
  __asm__("" : "+r"(words));
  words[index] = word;
}

MT_INLINE void mt_store_half(int32_t *words, int32_t index, int32_t is_high, int32_t value)
{
  const int16_t half = (int16_t)value;
  __asm__("" : "+r"(words));
  __builtin_memcpy((uint8_t *)(words + index) + 2 * is_high, &half, sizeof half);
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
