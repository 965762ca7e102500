#include "mt_text.h"

void mt_put_text(mt_sink sink, const char *text)
{
    while (*text) {
        sink((uint8_t)*text++);
    }
}

void mt_put_decimal(mt_sink sink, const char *before, uint64_t number)
{
    uint8_t digits[20];
    unsigned count = 0;

    do {
        digits[count++] = (uint8_t)('0' + number % 10);
        number /= 10;
    } while (number);
    mt_put_text(sink, before);
    while (count) {
        sink(digits[--count]);
    }
}

void mt_put_hex(mt_sink sink, const char *before, uint32_t number)
{
    mt_put_text(sink, before);
    mt_put_text(sink, "0x");
    for (int shift = 28; shift >= 0; shift -= 4) {
        sink((uint8_t)"0123456789abcdef"[(number >> shift) & 15]);
    }
}
