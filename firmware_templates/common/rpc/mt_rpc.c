/* Answers the host's requests. The host repeats a request until it has the reply, so each carries
 * a sequence number, and only one that is newer than the last is executed. */
#include "mt_commands.h"
#include "mt_frame.h"
#include "mt_message.h"
#include "mt_port.h"

#define FRAME_REPLY 32
#define SEQUENCE_BYTES 4
/* The host skips a number when it gives up on a request. One far ahead is another session's. */
#define MAX_SEQUENCE_STEP 1024u

static struct {
    bool is_open;
    uint32_t first;
    uint32_t last;
    uint8_t status;
    struct mt_reply reply;
} session;

static void send_reply(uint32_t sequence, uint8_t status, size_t size)
{
    uint8_t head[SEQUENCE_BYTES + 1];

    mt_put_u32(head, sequence);
    head[SEQUENCE_BYTES] = status;
    mt_frame_send(FRAME_REPLY, head, sizeof(head), session.reply.bytes, size);
}

static bool is_new(uint8_t command, uint32_t sequence)
{
    if (command == MT_OPEN) {
        return !session.is_open || sequence != session.first;
    }
    return sequence != session.last && sequence - session.last <= MAX_SEQUENCE_STEP;
}

static void serve(uint8_t command, uint32_t sequence, struct mt_request request)
{
    if (command != MT_OPEN && !session.is_open) {
        /* After a reboot: the inputs and the state that the host counts on are gone. */
        send_reply(sequence, MT_NO_SESSION, 0);
        return;
    }
    if (is_new(command, sequence)) {
        if (command == MT_OPEN) {
            session.is_open = true;
            session.first = sequence;
        }
        session.last = sequence;
        session.reply.size = 0;
        session.status = mt_execute(command, request, &session.reply);
    }
    if (sequence == session.last) {
        send_reply(sequence, session.status, session.reply.size);
        mt_after_reply();
    }
}

void mt_main(void)
{
    static struct mt_frame_reader frame;

    mt_port_listen();
    mt_send_boot();
    for (;;) {
        /* The test of the type keeps a line that echoes from making us answer ourselves. */
        if (mt_frame_accept(&frame, mt_port_read()) && frame.size >= SEQUENCE_BYTES &&
            frame.type >= MT_OPEN && frame.type < FRAME_REPLY) {
            const struct mt_request request = {frame.payload + SEQUENCE_BYTES,
                                               frame.size - SEQUENCE_BYTES};

            serve(frame.type, mt_get_u32(frame.payload), request);
        }
    }
}
