/* Stands in for a camera: hands the model its input a few rows at a time. */
#ifndef MT_FEED_H
#define MT_FEED_H

#include <stdint.h>

/* The rows from `first` up to `end`, which each later run or first layer starts by feeding. */
void mt_offer_rows(const uint8_t *rows, unsigned first, unsigned end);

int mt_fed_run(void *arena);

/* The index after the last layer's only feeds. */
void mt_fed_run_layer(void *arena, unsigned index);

#endif
