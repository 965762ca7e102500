/* What the host can ask of the RPC firmware. */
#ifndef MT_COMMANDS_H
#define MT_COMMANDS_H

#include <stddef.h>
#include <stdint.h>

#define MT_MAX_DATA_BYTES 128

enum mt_command {
    MT_OPEN = 16,
    MT_CHOOSE_CLOCK = 17,
    MT_WRITE_INPUT = 18,
    MT_READ_ARENA = 19,
    MT_RESET_MODEL = 20,
    MT_RUN = 21,
    MT_RUN_LAYERS = 22,
    MT_DESCRIBE = 23,
    MT_SEND_TICKS = 24,
};

/* A reply's status is one of these, or an mt_status. */
enum mt_refusal {
    MT_BAD_REQUEST = 128,
    MT_NO_SESSION = 129,
};

struct mt_request {
    const uint8_t *bytes;
    size_t size;
};

struct mt_reply {
    size_t size;
    uint8_t bytes[MT_MAX_DATA_BYTES];
};

/* Appends to the reply, and returns its status. */
uint8_t mt_execute(uint8_t command, struct mt_request request, struct mt_reply *reply);

/* Does what a command left for after its reply. */
void mt_after_reply(void);

#endif
