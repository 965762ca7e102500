MT_INLINE int32_t mt_add_pairs(int32_t a, int32_t b)
{
  int32_t pair;
  __asm__("sadd16 %0, %1, %2" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}

MT_INLINE int32_t mt_subtract_pairs(int32_t a, int32_t b)
{
  int32_t pair;
  __asm__("ssub16 %0, %1, %2" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}

/* Four times each half. */
MT_INLINE int32_t mt_quadruple_pair(int32_t pair)
{
  __asm__("and %0, %1, %0, lsl #2" : "+r"(pair) : "r"(~0x30000));
  return pair;
}

/* Winograd's transform of four or six values, on two channels at once. The results lie `pitch`
 * apart, and are at most ten times as large. */
MT_INLINE void mt_winograd_transform(int32_t points, const int32_t *d, int32_t *result,
                                     int32_t pitch)
{
  const int32_t first = mt_subtract_pairs(d[0], d[2]), odd = mt_subtract_pairs(d[3], d[1]);
  if (points == 4) {
    result[0] = first;
    result[pitch] = mt_add_pairs(d[1], d[2]);
    result[2 * pitch] = mt_subtract_pairs(d[2], d[1]);
    result[3 * pitch] = odd;
    return;
  }
  const int32_t even = mt_subtract_pairs(d[4], d[2]), twice = mt_add_pairs(odd, odd);
  result[0] = mt_add_pairs(mt_quadruple_pair(first), even);
  result[3 * pitch] = mt_add_pairs(even, twice);
  result[4 * pitch] = mt_subtract_pairs(even, twice);
  result[5 * pitch] = mt_subtract_pairs(mt_subtract_pairs(d[5], d[3]), mt_add_pairs(twice, twice));
  const int32_t a = mt_subtract_pairs(d[4], mt_quadruple_pair(d[2]));
  const int32_t b = mt_subtract_pairs(d[3], mt_quadruple_pair(d[1]));
  result[pitch] = mt_add_pairs(a, b);
  result[2 * pitch] = mt_subtract_pairs(a, b);
}

/* Widens and transforms the pixels from (y, left), for one of so many interleaved `tiles`.
 * `edges` has a bit for each pixel that may lie beside the image, and `padding` is a row. */
MT_INLINE void mt_winograd_row(const int8_t *image, const int8_t *padding, int32_t *result,
                               int32_t y, int32_t left, int32_t height, int32_t width,
                               int32_t channels, int32_t edges, int32_t points, int32_t tiles,
                               int32_t pitch)
{
  const int32_t zeros = mt_load_word(padding);
  const bool is_inside = (uint32_t)y < (uint32_t)height;
  uintptr_t at = is_inside ? (uintptr_t)image + (uintptr_t)((y * width + left) * channels)
                           : (uintptr_t)padding;
  for (int32_t done = 0; done < channels; done += 4, at += 4, result += 2 * tiles) {
    int32_t words[6], d[6];
    __asm__("" : "+r"(at), "+r"(result));
#pragma GCC unroll 6
    for (int32_t x = 0; x < points; ++x) {
      const bool is_beside = (edges >> x & 1) && (uint32_t)(left + x) >= (uint32_t)width;
      words[x] = is_beside ? zeros : mt_load_word((const void *)(at + (uintptr_t)(x * channels)));
    }
#pragma GCC unroll 2
    for (int32_t half = 0; half < 2; ++half) {
#pragma GCC unroll 6
      for (int32_t x = 0; x < points; ++x) {
        d[x] = half ? mt_odd_bytes(words[x]) : mt_even_bytes(words[x]);
      }
      mt_winograd_transform(points, d, result + half * tiles, pitch);
    }
  }
}

/* Transforms the columns of all tiles in place. A row has `pitch` words. */
MT_INLINE void mt_winograd_columns(int32_t *tiles, int32_t points, int32_t pitch)
{
#pragma GCC unroll 2
  for (int32_t *at = tiles; at != tiles + pitch; ++at) {
    int32_t d[6];
#pragma GCC unroll 6
    for (int32_t y = 0; y < points; ++y) {
      d[y] = at[y * pitch];
    }
    mt_winograd_transform(points, d, at, pitch);
  }
}
