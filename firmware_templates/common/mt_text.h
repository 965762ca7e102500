/* Text without printf, whose code and stack would dwarf the rest of the firmware. */
#ifndef MT_TEXT_H
#define MT_TEXT_H

#include <stdint.h>

/* Where text goes. mt_port_write is one. */
typedef void (*mt_sink)(uint8_t byte);

void mt_put_text(mt_sink sink, const char *text);
void mt_put_decimal(mt_sink sink, const char *before, uint64_t number);
void mt_put_hex(mt_sink sink, const char *before, uint32_t number);

#endif
