/* Paging of lists: `limit` and `cursor` in, `next_cursor` out. */
#pragma once

#include "core/base/bytes.h"
#include "core/base/error.h"
#include "server/json/schema.h"

struct page {
    int64_t limit;
    char *cursor;
};

/* For a FIELD_GROUP row of a list's query table, or as the whole table. */
extern const struct field page_fields[];

/* What page_end writes, for the schema of a page. */
/* clang-format off */
#define PAGE_CURSOR_MEMBER \
    {"next_cursor", MEMBER_TEXT, .nullable = true, .help = "Null on the last page."}
/* clang-format on */

/* A position is any plain struct without padding, up to this size: the last row's sort key. */
enum { PAGE_MAX_POSITION = 32, PAGE_CURSOR_SIZE = 2 * PAGE_MAX_POSITION + 1 };

/* A page ends with the item that takes it past this size. */
enum { PAGE_BYTES = 32 << 20 };

struct page_writer {
    struct bytes out; /* the JSON so far */
    int64_t room;     /* in items */
    bool has_more;
    void *position;
    size_t size;
};

/* Decodes the cursor into `position`, which stays as it is on the first page, and opens the list
 * `name`. After true, call page_end. */
bool page_begin(struct page_writer *writer, const struct page *page, const char *name,
                void *position, size_t size, struct error *error);
/* Whether the next item goes on this page. If so, the position moves to the item's. */
bool page_admits(struct page_writer *writer, const void *position);
/* Closes the list, adds the cursor of the position if there is more, and gives the JSON. */
struct bytes *page_end(struct page_writer *writer);
