/* The sums of four neighbouring channels over a window. Pitches are in bytes. */
MT_INLINE void mt_sum_window(const int8_t *corner, int32_t rows, int32_t columns,
                             int32_t row_pitch, int32_t pitch, int32_t sums[4])
{
  int32_t first = 0, second = 0, third = 0, fourth = 0;
  for (int32_t y = 0; y < rows; ++y) {
    for (int32_t x = 0; x < columns; ++x) {
      const int8_t *pixel = corner + y * row_pitch + x * pitch;
      first += pixel[0];
      second += pixel[1];
      third += pixel[2];
      fourth += pixel[3];
    }
  }
  sums[0] = first;
  sums[1] = second;
  sums[2] = third;
  sums[3] = fourth;
}

/* The clamped maxima of `lanes` neighbouring channels over a window. */
MT_INLINE void mt_max_window(const int8_t *corner, int32_t rows, int32_t columns,
                             int32_t row_pitch, int32_t pitch, int8_t *output, int32_t lanes,
                             int32_t low, int32_t high)
{
  for (int32_t lane = 0; lane < lanes; ++lane) {
    int32_t best = low;
    for (int32_t y = 0; y < rows; ++y) {
      for (int32_t x = 0; x < columns; ++x) {
        const int32_t value = corner[y * row_pitch + x * pitch + lane];
        best = value > best ? value : best;
      }
    }
    output[lane] = (int8_t)(best > high ? high : best);
  }
}
