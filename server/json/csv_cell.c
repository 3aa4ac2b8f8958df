#include "server/json/csv_cell.h"

#include "server/json/digits.h"

#include <csv.h>
#include <glib.h>
#include <math.h>
#include <string.h>

static void put_cell(struct bytes *out, char text[DIGITS_MAX + 1], size_t size)
{
    text[size] = ',';
    bytes_put(out, text, size + 1);
}

static bool is_formula(const char *text)
{
    if (*text == '\t' || *text == '\r')
        return true;
    text += strspn(text, " \n");
    if (!*text || !strchr("=+-@", *text))
        return false;
    char *end;
    return !isfinite(g_ascii_strtod(text, &end)) || *end;
}

void csv_cell_text(struct bytes *out, const char *text)
{
    g_autofree char *guarded = is_formula(text) ? g_strconcat("'", text, nullptr) : nullptr;
    if (guarded)
        text = guarded;
    size_t size = strlen(text);
    /* Other separators are quoted too: a spreadsheet may split at them, and find a formula. */
    if (size == 0 || strpbrk(text, "\",;\t\r\n")) {
        size_t quoted_size = csv_write(nullptr, 0, text, size);
        void *quoted = bytes_extend(out, quoted_size);
        if (quoted)
            csv_write(quoted, quoted_size, text, size);
    } else {
        bytes_put(out, text, size);
    }
    bytes_put(out, ",", 1);
}

void csv_cell_number(struct bytes *out, double value)
{
    char text[DIGITS_MAX + 1];
    put_cell(out, text, isfinite(value) ? digits_of_double(text, value) : 0);
}

void csv_cell_float(struct bytes *out, float value)
{
    char text[DIGITS_MAX + 1];
    put_cell(out, text, isfinite(value) ? digits_of_float(text, value) : 0);
}

void csv_row_end(struct bytes *out)
{
    if (!out->failed)
        out->data[out->size - 1] = '\n';
}
