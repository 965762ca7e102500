/* What every kind of firmware tells the host unasked. Each payload starts with the build id. */
#ifndef MT_MESSAGE_H
#define MT_MESSAGE_H

#include <stddef.h>
#include <stdint.h>

#include "mt_text.h"

void mt_send_message(uint8_t type, const void *body, size_t size);

void mt_send_boot(void);

/* Between runs, to show that a long measurement is alive. */
void mt_send_progress(uint32_t done, uint32_t total);

/* The device's time, which the host holds against its own. */
void mt_send_tick(void);

/* Sends what write(sink) writes, in frames that a reader can piece together across repeats.
 * write is called twice, and must write the same both times. */
void mt_send_report(void (*write)(mt_sink sink));

/* Notes the device's clock, caches and stack use, for mt_put_device_state. */
void mt_read_device_state(void);

/* Writes the JSON members "firmware" and "device". */
void mt_put_device_state(mt_sink sink);

#endif
