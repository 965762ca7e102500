/* Frames on the serial line:  0x00  COBS(version, type, payload, CRC-32)  0x00
 * Numbers are little-endian. */
#ifndef MT_FRAME_H
#define MT_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MT_PROTOCOL_VERSION 1
/* Keeps a frame within one COBS block, so that stuffing adds exactly one byte. */
#define MT_MAX_PAYLOAD 240
#define MT_FRAME_OVERHEAD 6

/* Types from 16 up are the RPC firmware's. */
enum mt_frame_type {
    MT_FRAME_BOOT = 1,
    MT_FRAME_PROGRESS = 2,
    MT_FRAME_REPORT = 3,
    MT_FRAME_TICK = 4,
    MT_FRAME_FAULT = 5,
};

/* Start with {0}. When mt_frame_accept returns true, the first three members describe a frame,
 * until the next call. */
struct mt_frame_reader {
    uint8_t type;
    const uint8_t *payload;
    size_t size;

    size_t received;
    uint8_t buffer[1 + MT_FRAME_OVERHEAD + MT_MAX_PAYLOAD];
};

/* Sends head and body as one payload of at most MT_MAX_PAYLOAD bytes. */
void mt_frame_send(uint8_t type, const void *head, size_t head_size, const void *body,
                   size_t body_size);

/* Takes the next byte from the line. Whatever is not an intact frame is dropped. */
bool mt_frame_accept(struct mt_frame_reader *reader, uint8_t byte);

/* The CRC-32 of zlib. Start with crc = 0. */
uint32_t mt_crc32(uint32_t crc, const void *data, size_t size);

static inline void mt_put_u32(uint8_t *to, uint32_t value)
{
    for (unsigned i = 0; i < 4; i++) {
        to[i] = (uint8_t)(value >> (8 * i));
    }
}

static inline uint32_t mt_get_u32(const uint8_t *from)
{
    return from[0] | (uint32_t)from[1] << 8 | (uint32_t)from[2] << 16 | (uint32_t)from[3] << 24;
}

#endif
