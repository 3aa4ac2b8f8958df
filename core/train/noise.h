/* How noisy a table's target is, judged in about a millisecond from a sample of its rows. */
#pragma once

#include "core/data/encoder.h"

/* The share of the target's variance that a simple formula of the inputs leaves unexplained on rows
 * that it was not fitted to. For classes it is the square of the share of a constant answer's
 * errors that remain. The true noise may be lower. It is 1 where the table is too small or too wide
 * to tell, or can't be read. */
double target_noise(const struct encoder *encoder, const struct table *table);
