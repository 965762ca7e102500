/* The Cortex-M0, M0+, M3 and M4: an instruction's cost depends on the one before it at most. */
#include "core.h"

#define FETCH_BYTES 4
#define LONGEST_REFILL 3
#define BANK_CHANGE_CYCLES 1

static const struct instruction AFTER_BRANCH = {.size = 4};

/* Runs the fetch unit up to the present, and waits until the instruction has been decoded. */
static void fetch_in_background(struct pipeline *p, uint32_t last, bool after_branch)
{
    struct single_issue *s = &p->single;
    const int ahead = p->setup.rules.fetch_ahead;

    for (; p->next_fetch < last + ahead; p->next_fetch++) {
        const int64_t asked =
            after_branch ? p->now - ahead + (int32_t)(p->next_fetch - last) : s->previous_start;
        const int64_t done =
            memory_fetch(&p->memory, p->next_fetch * FETCH_BYTES, later(asked, p->fetch_idle_at));
        const bool late = done > asked;

        if (late) {
            p->fetch_idle_at = done + 1;
        }
        /* The manual's timings already cover a fetch that flash did not hold up. */
        s->executable_at[p->next_fetch % FETCH_RING] = late ? done + ahead : 0;
    }
    stall_until(p, s->executable_at[last % FETCH_RING], &p->counts.fetch_stalls);
    s->previous_start = p->now;
}

/* With a single bus, each wait state of a fetch is lost. It runs a halfword ahead for each
 * stage before the last. */
static void fetch_in_step(struct pipeline *p, uint32_t last_byte)
{
    const uint32_t last = last_byte / FETCH_BYTES;
    const uint32_t furthest = (last_byte + 2 * p->setup.rules.fetch_ahead) / FETCH_BYTES;

    for (; p->next_fetch <= furthest; p->next_fetch++) {
        const int lead = p->next_fetch <= last ? p->setup.rules.fetch_ahead : 0;
        const int64_t done = memory_fetch(&p->memory, p->next_fetch * FETCH_BYTES, p->now - lead);

        stall_until(p, done + lead, &p->counts.fetch_stalls);
    }
}

static void refill(struct pipeline *p, uint32_t target, uint32_t target_size)
{
    const bool straddles_words = target_size == 4 && target % 4 && !p->setup.rules.fetch_halts_core;

    execute_for(p, p->previous->refill + (straddles_words && p->previous->refill < LONGEST_REFILL));
    p->next_fetch = target / FETCH_BYTES;
    p->previous = &AFTER_BRANCH;
}

/* The cycle that a load or store gains or loses by the instruction before it. */
static int overlap(const struct pipeline *p, const struct instruction *in, bool same_memory)
{
    const struct instruction *before = p->previous;
    const bool needs_result = before->results & in->address_registers;
    const bool needs_updated_base = before->prompt_results & in->address_registers;
    const bool single = in->kind == KIND_LOAD || in->kind == KIND_STORE;

    switch (before->kind) {
    case KIND_PLAIN:
        return needs_result && !before->uses_fpu;
    case KIND_LOAD:
        if (in->prompt_results && !p->setup.rules.overlaps_updating_loads) {
            return 0;
        }
        if (needs_updated_base && !p->setup.memory.forwards_updated_base) {
            return 0;
        }
        return -(single && in->cycles > 1 && same_memory && !needs_result);
    case KIND_STORE:
        /* A one-cycle store is still writing its data. */
        return before->cycles == 1 && (is_load(in) || needs_updated_base);
    default:
        return 0;
    }
}

static void transfer(struct pipeline *p, const struct instruction *in)
{
    const uint32_t address = accessed_address(p, in);
    const bool in_flash = is_in_flash(&p->memory, address);
    const int bank = in_flash ? p->single.ram_bank : ram_bank_of(&p->memory, address);
    int cycles = in->cycles + unaligned_transfers(address, in->width);

    if (p->setup.rules.overlaps_accesses) {
        cycles += overlap(p, in, in_flash == p->single.accessed_flash);
    }
    if (bank != p->single.ram_bank) {
        stall_until(p, p->now + BANK_CHANGE_CYCLES, &p->counts.data_stalls);
    }
    p->single.accessed_flash = in_flash;
    p->single.ram_bank = bank;
    if (!is_store(in)) {
        wait_for_data(p, in, address, 1);
    }
    execute_for(p, cycles);
}

static void wait_for_fpu(struct pipeline *p, const struct instruction *in)
{
    const struct instruction *before = p->previous;

    stall_until(p, p->single.fpu_idle_at, &p->counts.execution);
    if (before->results & in->reads[0] & FLOAT_BITS) {
        execute_for(p, before->ready - 1);
    }
    /* Integer instructions go on meanwhile. */
    p->single.fpu_idle_at = p->now + in->block_cycles;
}

void single_issue(struct pipeline *p, uint32_t address, const struct instruction *in, bool skipped)
{
    const bool after_branch = address != p->next_address;
    const uint32_t last_byte = address + in->size - 1;

    if (skipped) {
        in = as_nop(in);
    }
    if (after_branch) {
        refill(p, address, in->size);
    }
    if (p->setup.rules.fetch_halts_core) {
        fetch_in_step(p, last_byte);
    } else {
        fetch_in_background(p, last_byte / FETCH_BYTES, after_branch);
    }
    if (in->uses_fpu) {
        wait_for_fpu(p, in);
    }
    if (is_load(in) || is_store(in)) {
        transfer(p, in);
    } else if (in->kind == KIND_DIVIDE) {
        execute_for(p, divide_cycles(p, in));
    } else if (in->kind != KIND_IF_THEN || p->previous->size != 2) {
        /* An IT is folded onto a preceding 16-bit instruction. */
        execute_for(p, in->cycles);
    }
    p->previous = in;
}
