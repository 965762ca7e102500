/* clamp((a * first >> 8) + (b * second >> 8) + offset >> shift) */
MT_INLINE void mt_weighted_sum(const int8_t *a, const int8_t *b, int8_t *output, int32_t count,
                               int32_t first, int32_t second, int32_t offset, int32_t shift,
                               int32_t low, int32_t high)
{
  for (int32_t i = 0; i < count; ++i) {
    /* A factor's low byte is multiplied apart, so that all products fit 32 bits. */
    int32_t sum = offset + (a[i] * (first >> 8) + (a[i] * (first & 255) >> 8));
    sum = (sum + (b[i] * (second >> 8) + (b[i] * (second & 255) >> 8))) >> shift;
    sum = sum < low ? low : sum;
    output[i] = (int8_t)(sum > high ? high : sum);
  }
}
