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

/* A page's JSON so far. */
struct page_draft {
    struct bytes out;
    int64_t room; /* in items */
    bool overflows;
};

/* Whether the next item goes on this page. If not, there is another page. */
bool page_admits(struct page_draft *draft);

/* Decodes the cursor into `position`, which stays as it is on the first page. */
bool page_position(const struct page *page, void *position, size_t size, struct error *error);
/* Ends the page's JSON list, and its object with the cursor of `next`, which is NULL on the last
 * page. */
void page_end(struct bytes *out, const void *next, size_t size);
