/* memmove either way, in whole words. */
MT_ATTRIBUTES(unused) MT_FUNCTION void mt_displace(void *target, const void *source, uint32_t size)
{
  if ((uintptr_t)target < (uintptr_t)source) {
    mt_slide(target, source, size);
    return;
  }
  volatile uint32_t *to = (uint32_t *)mt_at(target, size);
  const uint32_t *from = (const uint32_t *)mt_at(source, size);
  for (; size >= 16; size -= 16, to -= 4, from -= 4) {
    const uint32_t a = from[-1], b = from[-2], c = from[-3], d = from[-4];
    to[-1] = a;
    to[-2] = b;
    to[-3] = c;
    to[-4] = d;
  }
  for (; size > 0; size -= 4) {
    *--to = *--from;
  }
}
