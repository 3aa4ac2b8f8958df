/* Choosing the features of a number or a date: its scaling, bins and cycles. */
#pragma once

#include "core/data/profile.h"

enum { MAX_BINS = 256 };

/* One standard deviation for all the columns of numbers if they are in one unit, as pixels and word
 * counts are, and else 0. Scaling them one by one would blow up the noise in the quiet ones. */
double features_shared_stddev(const struct profile *profiles, size_t count,
                              const struct table *table);

/* Sets the column's fill, feature_count and edge_count, and appends its features and edges. */
void features_fit(struct input_column *column, struct profile *profile,
                  const struct encoding *encoding, double shared_stddev, struct bytes *features,
                  struct bytes *edges);
