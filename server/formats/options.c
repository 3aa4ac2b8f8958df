#include "server/formats/options.h"

#include <glib.h>
#include <string.h>

bool require_column_count(size_t count, const struct read_limits *limits, struct error *error)
{
    return count <= limits->columns ||
           error_set(error, ERROR_TOO_LARGE, "too_many_columns",
                     "the file has more than %zu columns, the limit that --max-columns sets",
                     limits->columns);
}

bool require_inflated_size(size_t size, const struct read_limits *limits, struct error *error)
{
    return size <= limits->inflated_bytes ||
           error_set(error, ERROR_TOO_LARGE, "inflated_too_large",
                     "the file inflates to more than %zu bytes, the limit that "
                     "--max-inflated-bytes sets",
                     limits->inflated_bytes);
}

#define OPTION(member, kind)                                                                       \
    .name = #member, .type = (kind), .offset = offsetof(struct csv_options, member),               \
    .optional = true

const struct field csv_option_fields[] = {
    {OPTION(header, FIELD_FLAG), .help = "Whether the table's first row names the columns."},
    {OPTION(delimiter, FIELD_TEXT), .max = 16,
     .help = "One character, or comma, semicolon, tab, bar or space."},
    {OPTION(quote, FIELD_TEXT), .max = 16,
     .help = "The character around quoted cells, or none. By default the double quote."},
    {OPTION(decimal, FIELD_TEXT), .max = 16,
     .help = "The decimal mark: point or comma, as a word or as the character."},
    {OPTION(missing, FIELD_TEXTS), .max = 32,
     .help = "The spellings of a missing cell, beside the empty one. Among numbers and dates the "
             "usual ones, such as NA, stay missing."},
    {OPTION(skip_rows, FIELD_INTEGER), .max = 1e9,
     .help = "How many lines lie above the table. No title rows are then looked for."},
    {OPTION(charset, FIELD_TEXT), .max = 40,
     .help = "The file's encoding, such as windows-1252 or utf-16. By default UTF-8."},
    {OPTION(date_format, FIELD_TEXT), .max = 60,
     .help = "dmy, mdy or ymd, or a strptime pattern such as %d/%m/%Y."},
    {OPTION(types, FIELD_TEXTS),
     .help = "Columns with their types, as in zip:category. The types are number, category, date "
             "and text."},
    {OPTION(units_row, FIELD_FLAG), .help = "Whether the row below the header holds units."},
    {OPTION(total_row, FIELD_FLAG), .help = "Whether the last row holds totals."},
    {},
};

/* The character that a word names or is, or 0. */
static char character_of(const char *text)
{
    static const struct {
        const char *word;
        char character;
    } words[] = {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'},  {"\\t", '\t'}, {"bar", '|'},
                 {"pipe", '|'},  {"space", ' '},     {"point", '.'}, {"dot", '.'}};
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        if (span_is(span_of(text), words[i].word))
            return words[i].character;
    bool usable = strlen(text) == 1 && (g_ascii_ispunct(*text) || strchr(" \t\x01\x1f", *text));
    return usable ? *text : 0;
}

bool csv_options_characters(const struct csv_options *options, char *delimiter, char *quote,
                            struct error *error)
{
    if (options->quote && !(*quote = character_of(options->quote)) &&
        !span_is(span_of(options->quote), "none"))
        return error_at(error, "/quote", "quote must be one punctuation character, or none");
    if (options->delimiter &&
        (!(*delimiter = character_of(options->delimiter)) || *delimiter == *quote))
        return error_at(error, "/delimiter",
                        "delimiter must be comma, semicolon, tab, bar, space, or one punctuation "
                        "character other than the quote");
    return true;
}

static bool read_date_format(const char *format, struct file_format *file_format,
                             struct error *error)
{
    const char *first = strpbrk(format, "dDemMyY");
    bool is_pattern = strchr(format, '%');
    if (!first || (!is_pattern &&
                   (first != format || strlen(format) < 3 || format[strspn(format, "dDmMyY/.- ")])))
        return error_at(error, "/date_format",
                        "date_format must be dmy, mdy or ymd, or a pattern such as %%d/%%m/%%Y "
                        "(in a URL, write each %% as %%25)");
    file_format->date_order = *first == 'e' ? 'd' : g_ascii_tolower(*first);
    file_format->date_format = is_pattern ? format : nullptr;
    return true;
}

bool csv_options_format(const struct csv_options *options, struct file_format *file_format,
                        struct error *error)
{
    if (options->decimal) {
        file_format->decimal = character_of(options->decimal);
        if (file_format->decimal != '.' && file_format->decimal != ',')
            return error_at(error, "/decimal", "decimal must be point or comma");
    }
    if (options->missing.count) {
        file_format->missing = options->missing;
        file_format->missing_words = 0;
    }
    return !options->date_format || read_date_format(options->date_format, file_format, error);
}
