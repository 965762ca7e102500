#include "mt_vectors.h"

#include <math.h>
#include <string.h>

#include "mt_model.h"

#ifdef MT_FED_INPUT
#include "mt_feed.h"
#endif

static float largest_difference;
static unsigned present_hop;

void mt_restore_inputs(unsigned hop)
{
    present_hop = hop;
    if (hop == 0) {
        mt_model.reset(MT_ARENA);
    }
    for (int i = 0; i < MT_INPUT_COUNT; i++) {
        const uint32_t size = mt_inputs[i].size;

#ifdef MT_FED_INPUT
        if (i == MT_FED_INPUT) {
            mt_offer_rows(mt_input_data[i], 0, MT_ROW_COUNT);
            continue;
        }
#endif
        memcpy(MT_ARENA + mt_inputs[i].offset, mt_input_data[i] + hop * size, size);
    }
}

/* Maps signed and unsigned integers alike to numbers of the same order and distance. */
static uint64_t rank_of(const uint8_t *bytes, const struct mt_expectation *expectation)
{
    unsigned i = expectation->element_size - 1;
    uint64_t rank = bytes[i] ^ (expectation->element == MT_SIGNED ? 0x80 : 0);

    while (i--) {
        rank = rank << 8 | bytes[i];
    }
    return rank;
}

static bool is_close(const uint8_t *got, const uint8_t *expected,
                     const struct mt_expectation *expectation)
{
    if (MT_HAS_FLOAT_OUTPUT && expectation->element == MT_FLOAT) {
        float a, b;

        memcpy(&a, got, sizeof(a));
        memcpy(&b, expected, sizeof(b));
        if (!isfinite(b)) {
            return a == b || (isnan(a) && isnan(b));
        }
        const float difference = fabsf(a - b);

        if (difference > largest_difference) {
            largest_difference = difference;
        }
        return difference <= expectation->tolerance.real;
    }
    const uint64_t a = rank_of(got, expectation);
    const uint64_t b = rank_of(expected, expectation);

    return (a > b ? a - b : b - a) <= expectation->tolerance.steps;
}

bool mt_outputs_are_right(void)
{
    for (int i = 0; MT_HAS_EXPECTED_OUTPUT && i < MT_OUTPUT_COUNT; i++) {
        const struct mt_expectation *expectation = &mt_expectations[i];
        const uint8_t *got = MT_ARENA + mt_outputs[i].offset;
        const uint8_t *expected = expectation->bytes + present_hop * mt_outputs[i].size;

        for (uint32_t at = 0; at < mt_outputs[i].size; at += expectation->element_size) {
            if (!is_close(got + at, expected + at, expectation)) {
                return false;
            }
        }
    }
    return true;
}

uint32_t mt_largest_difference_bits(void)
{
    uint32_t bits;

    memcpy(&bits, &largest_difference, sizeof(bits));
    return bits;
}
