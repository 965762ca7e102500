#include "flash.h"

#include <stdbool.h>
#include <stddef.h>

#define NO_WORD UINT32_MAX

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static uint32_t word_bit(const struct flash *flash, uint32_t word)
{
    return 1u << (word & ((1u << flash->config.line_shift) - 1));
}

static bool is_cached(const struct flash *flash, const struct flash_port *port, uint32_t word)
{
    for (uint32_t i = 0; i < port->line_count; i++) {
        if (port->lines[i].tag == word >> flash->config.line_shift) {
            return port->lines[i].valid_words & word_bit(flash, word);
        }
    }
    return false;
}

/* Caches the word, in place of the least recently used line. Returns whether it was there. */
static bool use_word(const struct flash *flash, struct flash_port *port, uint32_t word)
{
    const uint32_t tag = word >> flash->config.line_shift;
    struct cache_line moved = {tag, 0};
    uint32_t valid_words = 0;

    port->current_word = word;
    for (uint32_t i = 0; i < port->line_count; i++) {
        const struct cache_line line = port->lines[i];
        port->lines[i] = moved;
        if (line.tag == tag) {
            valid_words = line.valid_words;
            break;
        }
        moved = line;
    }
    port->lines[0].valid_words = valid_words | word_bit(flash, word);
    return valid_words & word_bit(flash, word);
}

static int64_t read_serially(struct flash *flash, uint32_t word, int64_t time)
{
    const struct flash_config *config = &flash->config;
    const bool is_open = config->ahead_cycles || time < flash->idle_at + config->hold_cycles;
    const int64_t start = is_open && word == flash->next_in_burst
                              ? later(time - config->ahead_cycles, flash->idle_at)
                              : later(time, flash->idle_at) + config->setup_cycles;

    flash->next_in_burst = word + 1;
    flash->idle_at = start + config->wait_states;
    return later(time, flash->idle_at);
}

static int64_t read_array(struct flash *flash, uint32_t word, int64_t time)
{
    if (flash->config.setup_cycles) {
        return read_serially(flash, word, time);
    }
    const int64_t done = later(time, flash->idle_at) + flash->config.wait_states;
    /* Without wait states the array keeps up with both buses. */
    flash->idle_at = flash->config.wait_states ? done + 1 : 0;
    return done;
}

static uint32_t word_at(const struct flash *flash, uint32_t address)
{
    const uint32_t offset = address - flash->config.start;
    return offset < flash->config.size ? offset >> flash->config.word_shift : NO_WORD;
}

static void reset_port(struct flash_port *port, uint32_t line_count)
{
    port->current_word = NO_WORD;
    port->line_count = line_count;
    for (size_t i = 0; i < MAX_CACHE_LINES; i++) {
        port->lines[i] = (struct cache_line){NO_WORD, 0};
    }
}

void flash_reset(struct flash *flash, const struct flash_config *config)
{
    flash->config = *config;
    reset_port(&flash->code, config->instruction_lines);
    reset_port(&flash->data, config->data_lines);
    flash->prefetched_word = flash->next_in_burst = NO_WORD;
    flash->idle_at = 0;
}

int64_t flash_fetch(struct flash *flash, uint32_t address, int64_t time)
{
    const uint32_t word = word_at(flash, address);

    if (word == NO_WORD || word == flash->code.current_word) {
        return time;
    }
    if (!use_word(flash, &flash->code, word)) {
        time = word == flash->prefetched_word ? later(time, flash->prefetched_at)
                                              : read_array(flash, word, time);
    }
    if (flash->config.prefetch && flash->prefetched_word != word + 1 &&
        !is_cached(flash, &flash->code, word + 1)) {
        flash->prefetched_word = word + 1;
        flash->prefetched_at = read_array(flash, word + 1, time);
    }
    return time;
}

int64_t flash_load(struct flash *flash, uint32_t address, int64_t time)
{
    const uint32_t word = word_at(flash, address);

    if (word != NO_WORD && flash->config.one_buffer) {
        const bool is_buffered = word == flash->code.current_word;

        /* The bus carries the load a cycle after the fetch, and the code's word is lost to it. */
        flash->code.current_word = word;
        return is_buffered ? time : read_array(flash, word, time + 1) - 1;
    }
    if (word == NO_WORD || word == flash->data.current_word ||
        use_word(flash, &flash->data, word)) {
        return time;
    }
    return read_array(flash, word, time);
}
