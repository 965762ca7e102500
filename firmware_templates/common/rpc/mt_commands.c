/* A request is some 32-bit words, and for MT_WRITE_INPUT the data after them. */
#include "mt_commands.h"

#include <string.h>

#include "mt_frame.h"
#include "mt_message.h"
#include "mt_model.h"
#include "mt_port.h"
#include "mt_rpc_config.h"
#include "mt_timing.h"

#define MAX_WORDS 5
/* Beside the check of the outputs. */
#define MAX_TIMES (MT_MAX_DATA_BYTES / 8 - 1)
/* In the clock's unit. A frame after every run of a tiny model would take longer than the runs. */
#define PROGRESS_INTERVAL 1000000u
#define LEAST_RUN_COST 10000u
/* Ends the ticks even if the clock stops. */
#define MAX_TICKS 1000

static uint8_t kept_inputs[MT_KEEPS_INPUTS && MT_INPUT_BYTES ? MT_INPUT_BYTES : 1];
static uint32_t tick_duration;

static struct {
    struct mt_reply *reply;
    uint32_t to_skip;
} description;

static void put_word(struct mt_reply *reply, uint32_t word)
{
    mt_put_u32(reply->bytes + reply->size, word);
    reply->size += 4;
}

static void put_time(struct mt_reply *reply, uint64_t time)
{
    put_word(reply, (uint32_t)time);
    put_word(reply, (uint32_t)(time >> 32));
}

static bool lies_within(uint32_t offset, size_t size, uint32_t limit)
{
    return offset <= limit && size <= limit - offset;
}

#ifdef MT_FED_INPUT
#include "mt_feed.h"

#define HELD_ROWS (MT_KEEPS_INPUTS ? MT_ROW_COUNT : MT_ROWS_PER_CALL)
#define IS_FED(index) ((index) == MT_FED_INPUT)

/* Without room for a frame, rows are fed as they arrive. Their time counts for the next run. */
static struct {
    __attribute__((aligned(8))) uint8_t bytes[HELD_ROWS * MT_ROW_BYTES];
    uint64_t elapsed;
    enum mt_status status;
} rows;

static void take_rows(uint32_t offset, const uint8_t *data, size_t size)
{
    if (offset == 0) {
        rows.elapsed = 0;
        rows.status = MT_OK;
    }
    while (size--) {
        const uint32_t first = offset / sizeof(rows.bytes) * HELD_ROWS;

        rows.bytes[offset++ % sizeof(rows.bytes)] = *data++;
        if (!MT_KEEPS_INPUTS &&
            (offset % sizeof(rows.bytes) == 0 || offset == mt_inputs[MT_FED_INPUT].size)) {
            uint64_t elapsed = 0;

            mt_offer_rows(rows.bytes, first, offset / MT_ROW_BYTES);
            const enum mt_status status = mt_time_layer(MT_LAYER_COUNT, &elapsed);

            rows.status = rows.status == MT_OK ? status : rows.status;
            rows.elapsed += elapsed;
        }
    }
}

static void open_rows(void)
{
    memset(&rows, 0, sizeof(rows));
}

static void restore_rows(void)
{
    mt_offer_rows(rows.bytes, 0, MT_KEEPS_INPUTS ? MT_ROW_COUNT : 0);
}

static enum mt_status with_rows(enum mt_status status, uint64_t *elapsed)
{
    *elapsed += rows.elapsed;
    return rows.status == MT_OK ? status : rows.status;
}
#else
#define IS_FED(index) false
#define take_rows(offset, data, size) (void)0
#define open_rows()
#define restore_rows()
#define with_rows(status, elapsed) (status)
#endif

static uint8_t *input_store(int index)
{
    uint8_t *place = kept_inputs;

    if (!MT_KEEPS_INPUTS) {
        return MT_ARENA + mt_inputs[index].offset;
    }
    while (index--) {
        place += IS_FED(index) ? 0 : mt_inputs[index].size;
    }
    return place;
}

static void restore_inputs(void)
{
    for (int i = 0; MT_KEEPS_INPUTS && i < MT_INPUT_COUNT; i++) {
        if (!IS_FED(i)) {
            memcpy(MT_ARENA + mt_inputs[i].offset, input_store(i), mt_inputs[i].size);
        }
    }
    restore_rows();
}

static uint32_t outputs_crc(void)
{
    uint32_t crc = 0;

    for (int i = 0; i < MT_OUTPUT_COUNT; i++) {
        crc = mt_crc32(crc, MT_ARENA + mt_outputs[i].offset, mt_outputs[i].size);
    }
    return crc;
}

static uint8_t open_session(struct mt_reply *reply)
{
    memset(kept_inputs, 0, sizeof(kept_inputs));
    open_rows();
    mt_model.reset(MT_ARENA);
    memcpy(reply->bytes, mt_build_id, MT_BUILD_ID_BYTES);
    reply->size = MT_BUILD_ID_BYTES;
    put_word(reply, MT_KEEPS_INPUTS);
    return MT_OK;
}

static uint8_t write_input(uint32_t index, uint32_t offset, const uint8_t *data, size_t size)
{
    if (!lies_within(index, 1, MT_INPUT_COUNT) ||
        !lies_within(offset, size, mt_inputs[index].size)) {
        return MT_BAD_REQUEST;
    }
    if (IS_FED(index)) {
        take_rows(offset, data, size);
    } else {
        memcpy(input_store((int)index) + offset, data, size);
    }
    return MT_OK;
}

static uint8_t read_arena(uint32_t offset, uint32_t size, struct mt_reply *reply)
{
    if (size > MT_MAX_DATA_BYTES || !lies_within(offset, size, mt_arena_size)) {
        return MT_BAD_REQUEST;
    }
    memcpy(reply->bytes, MT_ARENA + offset, size);
    reply->size = size;
    return MT_OK;
}

/* Gives `repeat` times, each the sum of `number` runs, then the CRC of the last run's outputs
 * and whether all runs gave the same. */
static uint8_t run(uint32_t done, uint32_t total, uint32_t repeat, uint32_t number, bool reset,
                   struct mt_reply *reply)
{
    uint64_t unannounced = PROGRESS_INTERVAL;
    uint32_t crc = 0;
    bool steady = true;

    if (repeat > MAX_TIMES) {
        return MT_BAD_REQUEST;
    }
    for (uint32_t group = 0; group < repeat; group++) {
        uint64_t sum = 0;

        for (uint32_t member = 0; member < number; member++, done++) {
            const uint32_t previous_crc = crc;
            uint64_t elapsed;

            if (unannounced >= PROGRESS_INTERVAL) {
                mt_send_progress(done, total);
                unannounced = 0;
            }
            if (reset) {
                mt_model.reset(MT_ARENA);
            }
            restore_inputs();
            const enum mt_status status = with_rows(mt_time_run(&elapsed), &elapsed);

            if (status != MT_OK) {
                return status;
            }
            sum += elapsed;
            unannounced += elapsed + LEAST_RUN_COST;
            crc = outputs_crc();
            steady &= crc == previous_crc || (group == 0 && member == 0);
        }
        put_time(reply, sum);
    }
    put_word(reply, crc);
    put_word(reply, steady);
    return MT_OK;
}

/* Gives each layer's time, then the CRC of the outputs. */
static uint8_t run_layers(uint32_t done, uint32_t total, uint32_t first, uint32_t count,
                          struct mt_reply *reply)
{
    if (count > MAX_TIMES || !lies_within(first, count, MT_LAYER_COUNT)) {
        return MT_BAD_REQUEST;
    }
    mt_send_progress(done, total);
    if (first == 0) {
        restore_inputs();
    }
    for (uint32_t layer = first; layer < first + count; layer++) {
        uint64_t elapsed;
        enum mt_status status = mt_time_layer(layer, &elapsed);

        if (layer == 0) {
            status = with_rows(status, &elapsed);
        }
        if (status != MT_OK) {
            return status;
        }
        put_time(reply, elapsed);
    }
    put_word(reply, outputs_crc());
    put_word(reply, true);
    return MT_OK;
}

static void keep_described_byte(uint8_t byte)
{
    if (description.to_skip) {
        description.to_skip--;
    } else if (description.reply->size < MT_MAX_DATA_BYTES) {
        description.reply->bytes[description.reply->size++] = byte;
    }
}

/* A piece of JSON. One that does not fill the reply is the last. */
static uint8_t describe(uint32_t offset, struct mt_reply *reply)
{
    if (offset == 0) {
        mt_read_device_state();
        mt_port_check_stack();
    }
    description.reply = reply;
    description.to_skip = offset;
    keep_described_byte('{');
    mt_put_device_state(keep_described_byte);
    keep_described_byte('}');
    return MT_OK;
}

static size_t words_of(uint8_t command)
{
    switch (command) {
    case MT_CHOOSE_CLOCK:
    case MT_DESCRIBE:
    case MT_SEND_TICKS:
        return 1;
    case MT_WRITE_INPUT:
    case MT_READ_ARENA:
        return 2;
    case MT_RUN_LAYERS:
        return 4;
    case MT_RUN:
        return 5;
    default:
        return 0;
    }
}

uint8_t mt_execute(uint8_t command, struct mt_request request, struct mt_reply *reply)
{
    uint32_t word[MAX_WORDS] = {0};

    if (request.size < 4 * words_of(command)) {
        return MT_BAD_REQUEST;
    }
    for (size_t i = 0; i < words_of(command); i++, request.bytes += 4, request.size -= 4) {
        word[i] = mt_get_u32(request.bytes);
    }
    switch (command) {
    case MT_OPEN:
        return open_session(reply);
    case MT_CHOOSE_CLOCK:
        return mt_timing_start(word[0] ? MT_CLOCK_SLOW_TIMER : MT_CLOCK_COUNTER);
    case MT_WRITE_INPUT:
        return write_input(word[0], word[1], request.bytes, request.size);
    case MT_READ_ARENA:
        return read_arena(word[0], word[1], reply);
    case MT_RESET_MODEL:
        mt_model.reset(MT_ARENA);
        return MT_OK;
    case MT_RUN:
        return run(word[0], word[1], word[2], word[3], word[4], reply);
    case MT_RUN_LAYERS:
        return run_layers(word[0], word[1], word[2], word[3], reply);
    case MT_DESCRIBE:
        return describe(word[0], reply);
    case MT_SEND_TICKS:
        tick_duration = word[0];
        return MT_OK;
    default:
        return MT_BAD_REQUEST;
    }
}

void mt_after_reply(void)
{
    if (tick_duration == 0) {
        return;
    }
    const uint64_t end = mt_clock_now() + tick_duration;

    for (unsigned tick = 0; tick < MAX_TICKS && mt_clock_now() < end; tick++) {
        mt_send_tick();
        mt_port_drain();
        mt_clock_pause();
    }
    tick_duration = 0;
}
