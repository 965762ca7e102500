#include "mt_frame.h"

#include "mt_port.h"

struct piece {
    const uint8_t *bytes;
    size_t size;
};

uint32_t mt_crc32(uint32_t crc, const void *data, size_t size)
{
    const uint8_t *bytes = data;

    crc = ~crc;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (unsigned bit = 0; bit < 8; bit++) {
            crc = (crc >> 1) ^ (crc & 1 ? 0xEDB88320u : 0);
        }
    }
    return ~crc;
}

static uint8_t byte_at(const struct piece *pieces, size_t index)
{
    while (index >= pieces->size) {
        index -= pieces->size;
        pieces++;
    }
    return pieces->bytes[index];
}

/* Stuffs straight onto the line: with no buffer, a fault handler's small stack is enough. */
void mt_frame_send(uint8_t type, const void *head, size_t head_size, const void *body,
                   size_t body_size)
{
    const uint8_t header[2] = {MT_PROTOCOL_VERSION, type};
    uint8_t crc[4];
    const struct piece pieces[] = {{header, 2}, {head, head_size}, {body, body_size}, {crc, 4}};
    const size_t size = MT_FRAME_OVERHEAD + head_size + body_size;

    mt_put_u32(crc, mt_crc32(mt_crc32(mt_crc32(0, header, 2), head, head_size), body, body_size));
    mt_port_write(0);
    for (size_t start = 0; start <= size;) {
        size_t end = start;

        while (end < size && byte_at(pieces, end) != 0) {
            end++;
        }
        mt_port_write((uint8_t)(end - start + 1));
        for (; start < end; start++) {
            mt_port_write(byte_at(pieces, start));
        }
        start++;
    }
    mt_port_write(0);
}

static bool unpack(struct mt_frame_reader *reader, size_t stuffed_size)
{
    uint8_t *const buffer = reader->buffer;
    const uint8_t *const frame = buffer + 1;
    const size_t crc_offset = stuffed_size - 1 - 4;
    size_t next = buffer[0];

    while (next < stuffed_size) {
        const size_t distance = buffer[next];

        buffer[next] = 0;
        next += distance;
    }
    if (next != stuffed_size || frame[0] != MT_PROTOCOL_VERSION ||
        mt_get_u32(frame + crc_offset) != mt_crc32(0, frame, crc_offset)) {
        return false;
    }
    reader->type = frame[1];
    reader->payload = frame + 2;
    reader->size = crc_offset - 2;
    return true;
}

bool mt_frame_accept(struct mt_frame_reader *reader, uint8_t byte)
{
    const size_t received = reader->received;

    if (byte == 0) {
        reader->received = 0;
        return received > MT_FRAME_OVERHEAD && received <= sizeof(reader->buffer) &&
               unpack(reader, received);
    }
    if (received < sizeof(reader->buffer)) {
        reader->buffer[received] = byte;
    }
    if (received <= sizeof(reader->buffer)) {
        reader->received++;
    }
    return false;
}
