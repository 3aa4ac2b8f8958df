#include "server/formats/cell.h"

#include "core/base/numbers.h"

#include <float.h>
#include <glib.h>
#include <math.h>
#include <string.h>
#include <time.h>

/* Numbers, which are read to the nearest double */

enum { LONGEST_NUMBER = 400, EXACT_DIGITS = 19, EXACT_POWER = 22, EXACT_LONG_POWER = 27 };

static const double powers[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static bool is_digit(char character)
{
    return (unsigned char)(character - '0') < 10;
}

/* digits x 10^exponent, when one operation on exact operands gives the nearest double. */
static bool scale_exactly(uint64_t digits, int exponent, double *value)
{
    int power = abs(exponent);
    if (digits <= 1ULL << DBL_MANT_DIG && power <= EXACT_POWER) {
        *value = exponent < 0 ? (double)digits / powers[power] : (double)digits * powers[power];
        return true;
    }
    if (LDBL_MANT_DIG < 64 || power > EXACT_LONG_POWER)
        return false;
    long double scale = (long double)powers[power / 2] * powers[power - power / 2];
    long double wide = exponent < 0 ? digits / scale : digits * scale;
    *value = (double)wide;
    /* Rounding twice can only go wrong from halfway between two doubles. */
    long double mirrored = wide + (wide - *value);
    return wide == *value || (double)mirrored != mirrored;
}

static double read_with_libc(const char *start, const char *end)
{
    char copy[LONGEST_NUMBER + 1];
    size_t size = 0;
    for (; start < end; start++)
        copy[size++] = *start == ',' ? '.' : *start;
    copy[size] = '\0';
    return g_ascii_strtod(copy, nullptr);
}

static const char *take_digits(const char *next, const char *end, uint64_t *digits)
{
    uint64_t sum = *digits;
    for (; next < end && is_digit(*next); next++)
        sum = sum * 10 + (uint64_t)(*next - '0');
    *digits = sum;
    return next;
}

/* Reads all that is left as an exponent, such as e-05. */
static bool take_exponent(const char *next, const char *end, int *exponent)
{
    if ((*next++ | 0x20) != 'e' || next == end)
        return false;
    bool negative = *next == '-';
    next += negative || *next == '+';
    uint64_t digits = 0;
    if (next == end || end - next > 4 || take_digits(next, end, &digits) != end)
        return false;
    *exponent += negative ? -(int)digits : (int)digits;
    return true;
}

static size_t leading_zeros(const char *next, const char *end)
{
    size_t zeros = 0;
    for (; next < end && (*next == '0' || *next == '.' || *next == ','); next++)
        zeros += *next == '0';
    return zeros;
}

enum cell_kind number_read_plain(struct span text, char decimal, double *value)
{
    if (!text.size || text.size > LONGEST_NUMBER)
        return CELL_WORD;
    bool negative = *text.text == '-';
    const char *start = text.text + negative, *end = text.text + text.size;
    uint64_t digits = 0;
    const char *next = take_digits(start, end, &digits);
    size_t whole = (size_t)(next - start), places = 0;
    enum cell_kind kind = whole > 1 && *start == '0' ? CELL_PADDED : CELL_INTEGER;
    int exponent = 0;
    if (next < end && (*next == '.' || *next == ',')) {
        const char *mark = next;
        next = take_digits(mark + 1, end, &digits);
        places = (size_t)(next - mark) - 1;
        exponent = -(int)places;
        kind = *mark == '.' ? CELL_POINT : CELL_COMMA;
        if (places == 3 && next == end && whole - 1 < 3 && *start != '0') {
            kind = *mark == '.' ? CELL_UNSURE_POINT : CELL_UNSURE_COMMA;
            exponent = *mark == (decimal == ',' ? ',' : '.') ? exponent : 0;
        }
    }
    if (!(whole + places) || (next < end && !take_exponent(next, end, &exponent)))
        return CELL_WORD;
    double size;
    if ((whole + places > EXACT_DIGITS &&
         whole + places - leading_zeros(start, next) > EXACT_DIGITS) ||
        !scale_exactly(digits, exponent, &size)) {
        size = read_with_libc(start, end);
        if (isinf(size))
            return CELL_WORD;
    }
    *value = size * (1 - 2 * negative);
    return kind;
}

/* Copies `text` with typographic signs, digits and spaces as ASCII, and any currency as $. */
static bool to_ascii_signs(struct span text, char out[LONGEST_NUMBER + 1], uint32_t *currency)
{
    const char *end = text.text + text.size;
    for (const char *next = text.text; next < end; next = g_utf8_next_char(next)) {
        if (*next > 0 && *next < 0x7f && *next != '$') {
            *out++ = *next;
            continue;
        }
        gunichar character = g_utf8_get_char_validated(next, end - next);
        if (!character || !g_unichar_validate(character))
            return false;
        if (character >= 0xff01 && character <= 0xff5e)
            character -= 0xff01 - '!';
        else if (character == 0x2212 || character == 0x2013)
            character = '-';
        else if (character == 0x2019)
            character = '\'';
        else if (g_unichar_isspace(character))
            character = ' ';
        if (g_unichar_type(character) == G_UNICODE_CURRENCY_SYMBOL) {
            *currency = character;
            character = '$';
        }
        out += g_unichar_to_utf8(character, out);
    }
    *out = '\0';
    return true;
}

/* Takes the thousands marks out of the digits that `text` starts with: 1,234,567 or 12,34,567.
 * Returns the mark, or 0 if there are no such groups. A lone 1,234 stays, being unsure. */
static char remove_thousands_marks(char *text)
{
    size_t first = strspn(text, "0123456789");
    char mark = text[first];
    if (first - 1 >= 3 || *text == '0' || !mark || !strchr(".,' ", mark))
        return 0;
    char *end = text + first;
    size_t groups = 0, size = 0;
    for (; *end == mark && is_digit(end[1]); end += size + 1, groups++) {
        size = strspn(end + 1, "0123456789");
        if (size != 3 && (size != 2 || mark != ','))
            return 0;
    }
    bool may_be_decimal = (mark == '.' || mark == ',') && groups == 1 && *end != '.' && *end != ',';
    if (size != 3 || may_be_decimal)
        return 0;
    char *out = text;
    for (const char *next = text; next < end; next++)
        if (*next != mark)
            *out++ = *next;
    memmove(out, end, strlen(end) + 1);
    return mark;
}

/* A unit is one word, such as %, kg, km/h or m2. Without a space, 12A would rather be a code. */
static bool read_unit(const char *rest, char unit[UNIT_SIZE])
{
    bool spaced = *rest == ' ';
    rest += spaced;
    bool starts_well = *rest == '%' || (*rest & 0x80) || g_ascii_islower(*rest) ||
                       (spaced && g_ascii_isupper(*rest));
    size_t size = strlen(rest);
    if (!starts_well || size >= UNIT_SIZE || strpbrk(rest, " -,:01456789"))
        return false;
    memcpy(unit, rest, size + 1);
    return true;
}

/* Strips signs, accountants' brackets and currency from both ends. */
static char *strip_affixes(char *text, bool *negative)
{
    char *end = text + strlen(text);
    *negative = false;
    for (bool has_sign = false; text < end; text++) {
        if (!has_sign && *text == '(' && end[-1] == ')') {
            has_sign = *negative = true;
            end--;
        } else if (!has_sign && (*text == '-' || *text == '+')) {
            has_sign = true;
            *negative = *text == '-';
        } else if (*text != '$' && *text != ' ') {
            break;
        }
    }
    while (text < end && (end[-1] == '$' || end[-1] == ' '))
        end--;
    if (text < end && end[-1] == '-' && !*negative) {
        *negative = true;
        end--;
    }
    *end = '\0';
    return text;
}

static size_t number_length(const char *text)
{
    size_t size = strspn(text, "0123456789.,");
    if ((text[size] | 0x20) != 'e')
        return size;
    size_t start = size + 1 + (text[size + 1] == '-' || text[size + 1] == '+');
    size_t digits = strspn(text + start, "0123456789");
    return digits ? start + digits : size;
}

/* The letters of R$ or US$, which name the dollar's country. */
static size_t country_length(struct span text)
{
    size_t size = 0;
    while (size < 2 && size < text.size && g_ascii_isupper(text.text[size]))
        size++;
    return size < text.size && text.text[size] == '$' ? size : 0;
}

/* A spreadsheet's accounting format writes zero as a dash beside the currency. */
static bool is_accounting_zero(const char *text)
{
    const char *dash = strchr(text, '-');
    return dash && strchr(text, '$') && !text[strspn(text, "$ -")] && !strchr(dash + 1, '-');
}

bool number_read(struct span text, char decimal, struct cell *cell)
{
    cell->kind = number_read_plain(text, decimal, &cell->value);
    if (cell->kind != CELL_WORD)
        return true;
    char simple[LONGEST_NUMBER + 1];
    size_t country = country_length(text);
    text = (struct span){text.text + country, text.size - country};
    if (!text.size || text.size > LONGEST_NUMBER || g_ascii_isalpha(*text.text) ||
        !to_ascii_signs(text, simple, &cell->currency))
        return false;
    if (is_accounting_zero(simple))
        memcpy(simple, "0", 2);
    bool negative;
    char *bare = strip_affixes(simple, &negative);
    char mark = remove_thousands_marks(bare);
    struct span digits = {bare, number_length(bare)};
    enum cell_kind kind = number_read_plain(digits, decimal, &cell->value);
    if (kind == CELL_WORD || (mark && memchr(bare, mark, digits.size)) ||
        (bare[digits.size] && !read_unit(bare + digits.size, cell->unit)))
        return false;
    cell->kind = mark == ',' ? CELL_POINT : mark == '.' ? CELL_COMMA : kind;
    cell->value = negative ? -cell->value : cell->value;
    return true;
}

/* Dates and times. Those without a zone count as UTC. */

enum { SHORTEST_DATE = 6, LONGEST_DATE = 63, JULIAN_1970 = 719163, DAY_SECONDS = 86400 };

static const char *const months[] = {"january",   "february", "march",    "april",
                                     "may",       "june",     "july",     "august",
                                     "september", "october",  "november", "december"};
static const char *const weekdays[] = {"monday", "tuesday",  "wednesday", "thursday",
                                       "friday", "saturday", "sunday"};

/* A number, or the name of a month, which has no digits. */
struct date_field {
    int value, digits;
};

static bool copy_date(struct span text, char copy[LONGEST_DATE + 1])
{
    if (text.size > LONGEST_DATE || memchr(text.text, '\0', text.size))
        return false;
    memcpy(copy, text.text, text.size);
    copy[text.size] = '\0';
    return true;
}

static bool take_word(const char **next, const char *word)
{
    if ((**next | 0x20) != (*word | 0x20) || g_ascii_strncasecmp(*next, word, strlen(word)))
        return false;
    *next += strlen(word);
    return true;
}

static struct date_field take_integer(const char **next, int most_digits)
{
    struct date_field field = {};
    for (; field.digits < most_digits && g_ascii_isdigit(**next); field.digits++)
        field.value = field.value * 10 + *(*next)++ - '0';
    return field;
}

/* Takes a name or its first three letters or more, and returns its number from 1, or 0. */
static int take_name(const char **next, const char *const *names, size_t count)
{
    size_t size = 0;
    while (g_ascii_isalpha((*next)[size]))
        size++;
    for (size_t i = 0; size >= 3 && i < count; i++)
        if ((**next | 0x20) == *names[i] && !g_ascii_strncasecmp(*next, names[i], size)) {
            *next += size;
            return (int)i + 1;
        }
    return 0;
}

static bool take_field(const char **next, struct date_field *field)
{
    *field = take_integer(next, 4);
    if (!field->digits)
        field->value = take_name(next, months, COUNT_OF(months));
    else if (g_ascii_islower(**next))
        (void)(take_word(next, "st") || take_word(next, "nd") || take_word(next, "rd") ||
               take_word(next, "th"));
    return (field->digits || field->value) && field->digits != 3 && !g_ascii_isdigit(**next);
}

static void skip_any(const char **next, const char *characters)
{
    while (**next && strchr(characters, **next))
        ++*next;
}

static bool take_zone(const char **next, struct cell *cell)
{
    skip_any(next, " ");
    if (take_word(next, "z") || take_word(next, "utc") || take_word(next, "gmt"))
        cell->zone = ZONE_UTC;
    if (**next != '+' && **next != '-')
        return true;
    int sign = *(*next)++ == '+' ? 1 : -1;
    struct date_field hours = take_integer(next, 2);
    take_word(next, ":");
    struct date_field minutes = take_integer(next, 2);
    cell->value -= sign * (hours.value * 3600 + minutes.value * 60);
    cell->zone = hours.value || minutes.value ? ZONE_OFFSET : ZONE_UTC;
    return hours.digits && hours.value < 24 && minutes.value < 60;
}

/* Reads all that is left as a time of day, which may be absent. */
static bool read_time(const char *next, struct cell *cell)
{
    cell->value = 0;
    if (!*next)
        return true;
    skip_any(&next, "Tt ,");
    struct date_field hour = take_integer(&next, 2), second = {};
    if (!hour.digits || !take_word(&next, ":"))
        return false;
    struct date_field minute = take_integer(&next, 2);
    if (take_word(&next, ":"))
        second = take_integer(&next, 2);
    if (second.digits && (take_word(&next, ".") || take_word(&next, ","))) {
        struct date_field fraction = take_integer(&next, 6);
        for (; fraction.digits < 6; fraction.digits++)
            fraction.value *= 10;
        cell->value = fraction.value / 1e6;
        skip_any(&next, "0123456789");
    }
    skip_any(&next, " \u202f\u00a0");
    if (take_word(&next, "am"))
        hour.value %= 12;
    else if (take_word(&next, "pm"))
        hour.value = hour.value % 12 + 12;
    cell->value += hour.value * 3600 + minute.value * 60 + second.value;
    return minute.digits == 2 && hour.value <= 24 && minute.value < 60 && second.value <= 60 &&
           take_zone(&next, cell) && !*next;
}

static bool set_day(struct date_field year, struct date_field month, struct date_field day,
                    enum cell_kind kind, struct cell *cell)
{
    if (year.digits == 2)
        year.value += year.value < 69 ? 2000 : 1900; /* as POSIX has it */
    if (year.digits < 2 || month.digits > 2 || !day.digits || day.digits > 2 ||
        !g_date_valid_dmy((GDateDay)day.value, (GDateMonth)month.value, (GDateYear)year.value))
        return false;
    GDate date;
    g_date_clear(&date, 1);
    g_date_set_dmy(&date, (GDateDay)day.value, (GDateMonth)month.value, (GDateYear)year.value);
    cell->value += ((double)g_date_get_julian(&date) - JULIAN_1970) * DAY_SECONDS;
    cell->kind = kind;
    return true;
}

/* Three numbers with the year last. With points, the day comes first wherever they are used. */
static bool set_numeric_day(const struct date_field *fields, char separator, char declared_order,
                            char usual_order, struct cell *cell)
{
    bool like_a_version = fields[2].digits == 2 && (fields[0].digits < 2 || fields[1].digits < 2);
    if (like_a_version && separator != '/' && !declared_order)
        return false;
    enum cell_kind kind = CELL_UNSURE_DATE;
    if (fields[0].value > 12)
        kind = CELL_DAY_FIRST;
    else if (fields[1].value > 12)
        kind = CELL_MONTH_FIRST;
    else if (fields[0].value == fields[1].value || (separator == '.' && declared_order != 'm'))
        kind = CELL_DATE;
    bool month_first = kind == CELL_MONTH_FIRST || (kind == CELL_UNSURE_DATE && usual_order == 'm');
    return set_day(fields[2], fields[!month_first], fields[month_first], kind, cell);
}

/* 2024-03 or Mar 2024. */
static bool set_month(const struct date_field *fields, char separator, struct cell *cell)
{
    bool year_first = fields[0].digits == 4;
    struct date_field year = fields[!year_first], month = fields[year_first];
    bool clear = !month.digits || (month.digits == 2 && (separator == '-' || separator == '/'));
    cell->value = 0;
    return clear && year.digits == 4 && year.value >= 1800 && year.value < 2200 &&
           set_day(year, month, (struct date_field){1, 1}, CELL_DATE, cell);
}

/* Sets the cell's kind and value, or returns false. The orders are those of the file's format and
 * of the column's. */
static bool date_read(struct span text, char declared_order, char usual_order, struct cell *cell)
{
    char copy[LONGEST_DATE + 1], separators[2];
    if (text.size < SHORTEST_DATE || !copy_date(text, copy))
        return false;
    const char *next = copy;
    if (take_name(&next, weekdays, COUNT_OF(weekdays)))
        skip_any(&next, ", ");
    struct date_field fields[3];
    for (size_t i = 0; i < 2; i++) {
        if (!take_field(&next, &fields[i]))
            return false;
        if (!*next)
            return i == 1 && set_month(fields, separators[0], cell);
        separators[i] = *next;
        skip_any(&next, "-/., ");
    }
    if (!take_field(&next, &fields[2]) || !read_time(next, cell))
        return false;
    bool named = !fields[0].digits || !fields[1].digits;
    if (!named && (separators[0] != separators[1] || !strchr("-/.", separators[0])))
        return false;
    if (fields[0].digits == 4 || (declared_order == 'y' && fields[2].digits < 4))
        return set_day(fields[0], fields[1], fields[2], CELL_DATE, cell);
    if (!named)
        return set_numeric_day(fields, separators[0], declared_order, usual_order, cell);
    bool month_first = !fields[0].digits;
    return set_day(fields[2], fields[!month_first], fields[month_first], CELL_DATE, cell);
}

/* The same for one pattern of strptime. */
static bool date_read_as(struct span text, const char *format, struct cell *cell)
{
    char copy[LONGEST_DATE + 1];
    struct tm time = {.tm_mday = 1, .tm_year = 70};
    const char *end = copy_date(text, copy) ? strptime(copy, format, &time) : nullptr;
    if (!end || *end)
        return false;
    cell->value = (double)(time.tm_hour * 3600 + time.tm_min * 60 + time.tm_sec - time.tm_gmtoff);
    cell->zone = time.tm_gmtoff ? ZONE_OFFSET : ZONE_NONE;
    return set_day((struct date_field){time.tm_year + 1900, 4},
                   (struct date_field){time.tm_mon + 1, 2}, (struct date_field){time.tm_mday, 2},
                   CELL_DATE, cell);
}

/* Words, and cells of any kind */

/* Stored data sets hold these as bits, so append only. SURE_MISSING_WORDS covers the first line. */
static const char *const missing_words[] = {
    "?",    "n/a", "#n/a",    "nan",  "-nan", "null", "<na>",   "nat",    "\\N", "(null)", "NA",
    "None", "nil", "missing", "n.a.", "-",    "--",   "\u2013", "\u2014", ".",   "..",
};

static const char *const faults[] = {
    "#DIV/0!", "#VALUE!", "#REF!", "#NAME?",   "#NUM!",     "#NULL!",    "#SPILL!", "#ERROR!",
    "inf",     "-inf",    "+inf",  "infinity", "-infinity", "+infinity", "\u221e",
};

enum { LONGEST_SPECIAL_WORD = 9 };

bool is_declared_missing_number(double value, const struct file_format *file_format)
{
    for (size_t i = 0; i < file_format->missing.count; i++) {
        double declared;
        struct span text = span_trim(span_of(file_format->missing.items[i]));
        if (number_read_plain(text, file_format->decimal, &declared) != CELL_WORD &&
            declared == value)
            return true;
    }
    return false;
}

static bool is_declared_missing(struct span text, const struct cell *cell,
                                const struct file_format *file_format)
{
    for (size_t i = 0; i < file_format->missing.count; i++)
        if (span_equals(text, span_trim(span_of(file_format->missing.items[i]))))
            return true;
    return cell_is_number(cell->kind) && is_declared_missing_number(cell->value, file_format);
}

static void read_word(struct span text, struct cell *cell)
{
    *cell = (struct cell){.kind = CELL_WORD};
    if (text.size > LONGEST_SPECIAL_WORD)
        return;
    for (size_t i = 0; i < COUNT_OF(missing_words); i++)
        if (span_is(text, missing_words[i]))
            *cell = (struct cell){.kind = CELL_MISSING_WORD, .word = 1U << i};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (span_is(text, faults[i]))
            cell->kind = CELL_FAULT;
}

void cell_read(struct span text, const struct file_format *file_format,
               const struct column_format *format, struct cell *cell)
{
    *cell = (struct cell){.kind = CELL_EMPTY};
    if (!text.size)
        return;
    bool read = (file_format->date_format && date_read_as(text, file_format->date_format, cell)) ||
                number_read(text, format->decimal, cell) ||
                date_read(text, file_format->date_order, format->date_order, cell);
    if (!read)
        read_word(text, cell);
    if (is_declared_missing(text, cell, file_format))
        *cell = (struct cell){.kind = CELL_EMPTY};
}

bool is_missing_word(const char *text)
{
    struct cell cell;
    read_word(span_of(text), &cell);
    return cell.kind == CELL_MISSING_WORD;
}

const char *missing_word(uint32_t words)
{
    return missing_words[__builtin_ctz(words)];
}
