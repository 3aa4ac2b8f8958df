/* A table that was read from a file. It is made of a description, which stays in memory, and of
 * parts, which are fetched one at a time. */
#pragma once

#include "core/data/table.h"
#include "server/formats/cell.h"
#include "server/formats/parts.h"

/* In the order of enum column_type, ending with NULL. */
extern const char *const column_type_names[];

struct dataset {
    struct table table;
    struct column_format *column_formats;
    struct file_format file_format; /* of a stored one */
    struct bytes description;       /* holds the texts; of a stored one, it is the archive */
    struct dataset_state *state;
};

/* Opens a stored data set. Takes the description and the source, even when it fails. */
struct dataset *dataset_new(struct bytes *description, struct part_source source,
                            struct error *error);
void dataset_free(struct dataset *dataset);

struct column_description {
    char *name, *key, *unit; /* borrowed */
    char decimal, date_order;
    uint8_t type, whole, zone;
    uint32_t currency;  /* not stored: a stored column shows it in its levels, if it has any */
    uint8_t all_listed; /* a text column that outgrew its levels keeps those of its first rows */
    uint64_t chunk;     /* its place in each group, which also has the columns that are left out */
    uint64_t missing, level_count;
    double min, max;
    char **levels; /* set once it is part of a data set */
};

/* All that is known of a table but its cells. */
struct dataset_description {
    uint64_t rows, group_rows;
    struct file_format file_format;
    size_t column_count;
    struct column_description *columns;
    struct cursor level_texts;  /* of one column after another, each ended by a NUL */
    struct cursor level_values; /* float64, of the number columns alone */
    struct bytes storage;       /* what those two point into */
};

/* Appends the archive that dataset_new takes. */
void description_save(const struct dataset_description *description, struct bytes *out);
/* Frees the columns and the storage. */
void description_clear(struct dataset_description *description);

/* A data set that is never stored, and so needs no archives. It borrows the columns' names, and
 * takes the description's columns and storage, and the parts. */
struct dataset *dataset_in_memory(struct dataset_description *description,
                                  struct memory_parts *parts, struct error *error);
