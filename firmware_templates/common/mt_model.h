/* The model as the firmware sees it. mt_binding.c fills this in. */
#ifndef MT_MODEL_H
#define MT_MODEL_H

#include <stdint.h>

#include "mt_config.h"

struct mt_model {
    void (*reset)(void *arena);
    int (*run)(void *arena);
    void (*run_layer)(void *arena, unsigned index); /* NULL when MT_LAYER_COUNT is 0 */
};

/* A place in the arena, in bytes. */
struct mt_tensor {
    uint32_t offset;
    uint32_t size;
};

extern const struct mt_model mt_model;
extern const struct mt_tensor mt_inputs[];
extern const struct mt_tensor mt_outputs[];

/* The arena, with MT_ARENA_GUARD_BYTES on each side. */
extern uint8_t mt_guarded_arena[];
extern const uint32_t mt_arena_size;
#define MT_ARENA (mt_guarded_arena + MT_ARENA_GUARD_BYTES)

/* JSON that names the model, the board and the clock. */
extern const char mt_description[];

/* A digest of sources and configuration, which the build works out. */
#define MT_BUILD_ID_BYTES 8
extern const uint8_t mt_build_id[MT_BUILD_ID_BYTES];

#endif
