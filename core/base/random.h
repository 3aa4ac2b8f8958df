/* Counter-based randomness: a draw depends on its key and position, and on nothing drawn before. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Keeps the uses of one seed apart. The values are part of every stored run: append only. */
enum random_use {
    RANDOM_WEIGHTS,
    RANDOM_SHUFFLE,
    RANDOM_DROPOUT,
    RANDOM_SPLIT,
    RANDOM_SEARCH,
    RANDOM_PROBE,
    RANDOM_MEMBERS,
    RANDOM_BACKGROUND,
    RANDOM_SHAPLEY,
    RANDOM_IMPORTANCE
};

/* 64 random bits (SplitMix64). They also serve as the key of a stream below this one. */
static inline uint64_t random_bits(uint64_t key, uint64_t position)
{
    uint64_t bits = key + (position + 1) * 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static inline uint64_t random_key(uint64_t seed, enum random_use use)
{
    return random_bits(random_bits(seed, 0), use);
}

/* Uniform in [0, 1). */
static inline double random_uniform(uint64_t key, uint64_t position)
{
    return (double)(random_bits(key, position) >> 11) * 0x1p-53;
}

/* A random place in the `index`th of `count` even stretches of `length`, which is no less. */
static inline size_t random_stratified(uint64_t key, size_t index, size_t count, size_t length)
{
    const size_t first = index * length / count, end = (index + 1) * length / count;
    return first + random_bits(key, index) % (end - first);
}

/* Fills `order` with a random permutation of 0 to count - 1. */
static inline void random_order(uint64_t key, uint32_t *order, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t other = (size_t)(((unsigned __int128)random_bits(key, i) * (i + 1)) >> 64);
        order[i] = other == i ? 0 : order[other];
        order[other] = (uint32_t)i;
    }
}
