/* The timing of a flash interface: wait states, a prefetch buffer and two small caches.
 *
 * Times are in core cycles. A read that does not wait is complete at the time it was asked for.
 */
#ifndef FLASH_H
#define FLASH_H

#include <stdint.h>

#define MAX_CACHE_LINES 256

/* Mirrored by FlashConfig in hook.py. */
struct flash_config {
    uint32_t start, size;
    uint32_t wait_states;
    uint32_t word_shift; /* log2 of the bytes in one read of the array */
    uint32_t line_shift; /* log2 of the words in a cache line */
    uint32_t instruction_lines, data_lines;
    uint32_t prefetch;
    uint32_t one_buffer; /* for code and data, which come by one bus */
    /* Of a serial flash: to start a burst, how long one stays open, and how far it runs ahead. */
    uint32_t setup_cycles, hold_cycles, ahead_cycles;
};

/* A miss reads one word, so each word of a line is valid by itself. */
struct cache_line {
    uint32_t tag, valid_words;
};

/* The path from one of the core's buses to the array. */
struct flash_port {
    uint32_t current_word; /* held in a buffer, even without a cache */
    uint32_t line_count;
    struct cache_line lines[MAX_CACHE_LINES]; /* the most recently used first */
};

struct flash {
    struct flash_config config;
    struct flash_port code, data;
    uint32_t prefetched_word;
    int64_t prefetched_at;
    int64_t idle_at; /* the array serves one read at a time */
    uint32_t next_in_burst;
};

void flash_reset(struct flash *flash, const struct flash_config *config);

/* When an instruction fetch, or a data read, that is asked for at `time` completes. */
int64_t flash_fetch(struct flash *flash, uint32_t address, int64_t time);
int64_t flash_load(struct flash *flash, uint32_t address, int64_t time);

#endif
