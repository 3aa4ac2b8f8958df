#include "server/formats/dictionary.h"

#include "core/base/numbers.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

/* A slot holds where its entry starts, in units of the entry's alignment and from 1. */
struct entry {
    uint64_t value;
    uint32_t hash, size;
    char key[];
};

enum { UNIT = alignof(struct entry) };

static struct entry *entry_in(const struct dictionary *dictionary, uint32_t slot)
{
    return (struct entry *)(dictionary->entries.data + (size_t)(slot - 1) * UNIT);
}

static uint32_t hash_of(struct span key)
{
    return (uint32_t)XXH3_64bits(key.text, key.size);
}

/* The key's slot, or the empty one where it belongs. */
static uint32_t *slot_of(const struct dictionary *dictionary, struct span key, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        uint32_t *slot = &dictionary->slots[i & (dictionary->slot_count - 1)];
        if (!*slot)
            return slot;
        const struct entry *entry = entry_in(dictionary, *slot);
        if (entry->hash == hash && entry->size == key.size &&
            !memcmp(entry->key, key.text, key.size))
            return slot;
    }
}

bool dictionary_find(const struct dictionary *dictionary, struct span key, uint64_t *value)
{
    uint32_t slot = dictionary->count ? *slot_of(dictionary, key, hash_of(key)) : 0;
    if (slot)
        *value = entry_in(dictionary, slot)->value;
    return slot;
}

static bool grow(struct dictionary *dictionary)
{
    size_t old_count = dictionary->slot_count, count = max_size(16, 2 * old_count);
    uint32_t *old = dictionary->slots, *slots = calloc(count, sizeof *slots);
    if (!slots)
        return false;
    dictionary->slots = slots;
    dictionary->slot_count = count;
    for (size_t i = 0; i < old_count; i++)
        if (old[i]) {
            const struct entry *entry = entry_in(dictionary, old[i]);
            *slot_of(dictionary, (struct span){entry->key, entry->size}, entry->hash) = old[i];
        }
    free(old);
    return true;
}

bool dictionary_add(struct dictionary *dictionary, struct span key, uint64_t value)
{
    if (2 * dictionary->count >= dictionary->slot_count && !grow(dictionary))
        return false;
    uint32_t hash = hash_of(key), *slot = slot_of(dictionary, key, hash);
    if (*slot)
        return true;
    size_t place = dictionary->entries.size / UNIT + 1;
    struct entry *entry =
        bytes_extend(&dictionary->entries, round_up(sizeof *entry + key.size, UNIT));
    if (!entry || place > UINT32_MAX || key.size > UINT32_MAX)
        return false;
    *entry = (struct entry){value, hash, (uint32_t)key.size};
    memcpy(entry->key, key.text, key.size);
    *slot = (uint32_t)place;
    dictionary->count++;
    return true;
}

void dictionary_clear(struct dictionary *dictionary)
{
    free(dictionary->entries.data);
    free(dictionary->slots);
    *dictionary = (struct dictionary){};
}
