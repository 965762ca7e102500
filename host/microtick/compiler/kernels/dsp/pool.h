/* The sums of four neighbouring channels over a window. Pitches are in bytes. */
MT_INLINE void mt_sum_window(const int8_t *corner, int32_t rows, int32_t columns,
                             int32_t row_pitch, int32_t pitch, int32_t sums[4])
{
  const int32_t longest = 256; /* This many int8 fit an int16. */
  sums[0] = sums[1] = sums[2] = sums[3] = 0;
  for (int32_t y = 0; y < rows; ++y) {
    for (int32_t start = 0; start < columns; start += longest) {
      const int8_t *pixel = corner + y * row_pitch + start * pitch;
      const int32_t count = columns - start < longest ? columns - start : longest;
      int32_t even = 0, odd = 0;
#pragma GCC unroll 4
      for (int32_t x = 0; x < count; ++x) {
        __asm__("sxtab16 %0, %0, %2\n"
                "sxtab16 %1, %1, %2, ror #8"
                : "+&r"(even), "+&r"(odd)
                : "r"(mt_load_word(pixel + x * pitch)));
      }
      sums[0] += (int16_t)even;
      sums[1] += (int16_t)odd;
      sums[2] += even >> 16;
      sums[3] += odd >> 16;
    }
  }
}

/* For each byte: `then` where a >= b as int8, else `otherwise`. */
MT_INLINE int32_t mt_select_bytes(int32_t a, int32_t b, int32_t then, int32_t otherwise)
{
  int32_t chosen;
  __asm__("ssub8 %0, %1, %2\n"
          "sel %0, %3, %4"
          : "=&r"(chosen)
          : "r"(a), "r"(b), "r"(then), "r"(otherwise)
          : "cc");
  return chosen;
}

/* The clamped maxima of four neighbouring channels over a window. */
MT_INLINE void mt_max_window(const int8_t *corner, int32_t rows, int32_t columns,
                             int32_t row_pitch, int32_t pitch, int8_t *output, int32_t lanes,
                             int32_t low, int32_t high)
{
  const int32_t highest = (int32_t)((uint8_t)high * 0x01010101u);
  int32_t best = (int32_t)((uint8_t)low * 0x01010101u);
#pragma GCC unroll 3
  for (int32_t y = 0; y < rows; ++y) {
#pragma GCC unroll 3
    for (int32_t x = 0; x < columns; ++x) {
      const int32_t values = mt_load_word(corner + y * row_pitch + x * pitch);
      best = mt_select_bytes(values, best, values, best);
    }
  }
  if (high < 127) {
    best = mt_select_bytes(best, highest, highest, best);
  }
  __builtin_memcpy(output, &best, (size_t)lanes);
}
