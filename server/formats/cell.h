/* What the text of one cell can stand for: a number or a date as people and spreadsheets write
 * them, a missing value, or a word. */
#pragma once

#include "core/data/table.h"
#include "server/formats/text.h"

#include <stdint.h>

/* A cell's kind depends on its text and on what was declared, never on a guess. */
enum cell_kind {
    CELL_EMPTY,        /* or declared missing */
    CELL_MISSING_WORD, /* NA */
    CELL_FAULT,        /* #DIV/0! or inf */
    CELL_WORD,

    CELL_INTEGER,
    CELL_PADDED,       /* 007 */
    CELL_POINT,        /* 1.5 or 1,234.5 */
    CELL_COMMA,        /* 1,5 or 1.234,5 */
    CELL_UNSURE_POINT, /* 1.234 */
    CELL_UNSURE_COMMA, /* 1,234 */

    CELL_DATE,        /* 2024-01-02 or 2 Jan 2024 */
    CELL_DAY_FIRST,   /* 31/01/2024 */
    CELL_MONTH_FIRST, /* 01/31/2024 */
    CELL_UNSURE_DATE, /* 01/02/2024 */
    CELL_KINDS
};

static inline bool cell_is_number(enum cell_kind kind)
{
    return kind >= CELL_INTEGER && kind < CELL_DATE;
}

static inline bool cell_is_date(enum cell_kind kind)
{
    return kind >= CELL_DATE;
}

enum { UNIT_SIZE = 14 };

struct cell {
    enum cell_kind kind;
    double value;         /* of a number, or of a date in seconds since 1970 */
    uint32_t word;        /* the bit of a missing word */
    uint32_t currency;    /* the character of a number's currency sign, or 0 */
    char unit[UNIT_SIZE]; /* what follows a number, if anything */
    uint8_t zone;         /* of a time */
};

/* How one column is written. */
struct column_format {
    char decimal;    /* '.' or ',', which settles the unsure numbers; 0 if nothing told */
    char date_order; /* 'd' or 'm', which settles the unsure dates; 0 if nothing told */
    char unit[UNIT_SIZE];
};

/* What holds for a whole file. All but the last are as declared, and zero if they were not. */
struct file_format {
    char decimal;
    char date_order;         /* 'd', 'm' or 'y' */
    const char *date_format; /* for strptime */
    struct texts missing;    /* borrowed */
    uint32_t missing_words;  /* those that mean "missing" among texts too */
};

/* The words that are never a category's name, such as NULL, unlike NA or None. */
enum { SURE_MISSING_WORDS = 0x3ff, ALL_MISSING_WORDS = INT32_MAX };

/* `text` is trimmed. */
void cell_read(struct span text, const struct file_format *file_format,
               const struct column_format *format, struct cell *cell);

/* Sets the cell's kind, value and unit, or returns false. `decimal` settles 1,234 and 1.234. */
bool number_read(struct span text, char decimal, struct cell *cell);
/* The same for the commonest forms alone, such as -12.5 and 1e-3, which have no unit. Returns
 * CELL_WORD for any other. */
enum cell_kind number_read_plain(struct span text, char decimal, double *value);

/* A declared -999 covers -999.0 too. */
bool is_declared_missing_number(double value, const struct file_format *file_format);
bool is_missing_word(const char *text);
/* The first of some missing words. */
const char *missing_word(uint32_t words);
