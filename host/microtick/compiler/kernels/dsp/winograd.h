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
 * apart, and are at most ten times as large. So that few registers are needed, it takes values
 * 0, 2 and 4, keeps two words, and then takes 1, 3 and 5. */
MT_INLINE void mt_winograd_transform(int32_t points, bool is_odd, int32_t a, int32_t b, int32_t c,
                                     int32_t *kept, int32_t *result, int32_t pitch)
{
  if (points == 4 && !is_odd) {
    result[0] = mt_subtract_pairs(a, kept[0] = b);
  } else if (points == 4) {
    result[pitch] = mt_add_pairs(kept[0], a);
    result[2 * pitch] = mt_subtract_pairs(kept[0], a);
    result[3 * pitch] = mt_subtract_pairs(b, a);
  } else if (!is_odd) {
    kept[0] = mt_subtract_pairs(c, b);
    result[0] = mt_add_pairs(mt_quadruple_pair(mt_subtract_pairs(a, b)), kept[0]);
    kept[1] = mt_subtract_pairs(c, mt_quadruple_pair(b));
  } else {
    const int32_t rise = mt_subtract_pairs(b, a), twice = mt_add_pairs(rise, rise);
    result[5 * pitch] = mt_subtract_pairs(mt_subtract_pairs(c, b), mt_add_pairs(twice, twice));
    result[4 * pitch] = mt_subtract_pairs(kept[0], twice);
    result[3 * pitch] = mt_add_pairs(kept[0], twice);
    b = mt_subtract_pairs(b, mt_quadruple_pair(a));
    result[2 * pitch] = mt_subtract_pairs(kept[1], b);
    result[pitch] = mt_add_pairs(kept[1], b);
  }
}

/* Widens and transforms the pixels from (y, left), for one of so many interleaved `tiles`.
 * `edges` has a bit for each pixel that may lie beside the image, and `padding` is a row. */
MT_INLINE void mt_winograd_row(const int8_t *image, const int8_t *padding, int32_t *result,
                               int32_t y, int32_t left, int32_t height, int32_t width,
                               int32_t channels, int32_t edges, int32_t points, int32_t tiles,
                               int32_t pitch)
{
  const int32_t *const end = result + (channels + 3) / 4 * 2 * tiles;
  uintptr_t at = (uintptr_t)image + (uintptr_t)((y * width + left) * channels), offsets[6];
  at = (uint32_t)y < (uint32_t)height ? at : (uintptr_t)padding;
#pragma GCC unroll 6
  for (int32_t x = 0; x < points; ++x) {
    const bool is_beside = (edges >> x & 1) && (uint32_t)(left + x) >= (uint32_t)width;
    offsets[x] = is_beside ? (uintptr_t)padding - at : (uintptr_t)(x * channels);
  }
  for (; result != end; at += 4, result += 2 * tiles) {
    int32_t low[2], high[2];
    __asm__("" : "+r"(at), "+r"(result));
#pragma GCC unroll 2
    for (int32_t x = 0; x < 2; ++x) {
      const int32_t b = mt_load_word((const void *)(at + offsets[x + 2]));
      const int32_t a = mt_load_word((const void *)(at + offsets[x]));
      const int32_t c = points == 6 ? mt_load_word((const void *)(at + offsets[x + 4])) : 0;
      mt_winograd_transform(points, x, mt_even_bytes(a), mt_even_bytes(b), mt_even_bytes(c), low,
                            result, pitch);
      mt_winograd_transform(points, x, mt_odd_bytes(a), mt_odd_bytes(b), mt_odd_bytes(c), high,
                            result + tiles, pitch);
    }
  }
}

/* Transforms the columns of all tiles in place. A row has `pitch` words. */
MT_INLINE void mt_winograd_columns(int32_t *tiles, int32_t points, int32_t pitch)
{
  for (int32_t *at = tiles; at != tiles + pitch; ++at) {
    int32_t d[6] = {0}, kept[2];
#pragma GCC unroll 6
    for (int32_t y = 0; y < points; ++y) {
      d[y] = at[y * pitch];
    }
    mt_winograd_transform(points, false, d[0], d[2], d[4], kept, at, pitch);
    mt_winograd_transform(points, true, d[1], d[3], d[5], kept, at, pitch);
  }
}
