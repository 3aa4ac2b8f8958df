/* printf has no shortest form, and trying precisions costs a microsecond a number. Between about
 * 1e-15 and 1e15 for doubles, and 1e-35 and 1e7 for floats, 128-bit integers give it exactly. */
#include "server/json/digits.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned __int128 wide;

struct float_format {
    int mantissa_bits;
    int digits;    /* that always suffice */
    int max_scale; /* the power of 5 that still fits beside the mantissa */
};

static const struct float_format binary32 = {FLT_MANT_DIG, FLT_DECIMAL_DIG, 43};
static const struct float_format binary64 = {DBL_MANT_DIG, DBL_DECIMAL_DIG, 31};

/* significand * 10^exponent */
struct decimal {
    uint64_t significand;
    int exponent;
};

static wide power_of_five(int exponent)
{
    static const uint64_t low[] = {1, 5, 25, 125, 625, 3125, 15625, 78125};
    wide power = low[exponent % 8];
    for (int i = 0; i < exponent / 8; i++)
        power *= 390625;
    return power;
}

/* Scales the interval of numbers that round to `value` up to whole numbers, and then drops digits
 * for as long as one of them is left in it. False if that would not fit in 128 bits. */
static bool shortest_exact(double value, const struct float_format *format, struct decimal *decimal)
{
    int exponent;
    double fraction = frexp(value, &exponent);
    int magnitude = ((exponent - 1) * 78913) >> 18; /* floor(log10(2^(exponent - 1))) */
    int scale = format->digits - 1 - magnitude;
    int shift = format->mantissa_bits + 2 - exponent - scale;
    if (scale < 0 || scale > format->max_scale || shift < 1)
        return false;

    uint64_t quarters = (uint64_t)(fraction * (double)(UINT64_C(4) << format->mantissa_bits));
    wide five = power_of_five(scale);
    wide middle = quarters * five;
    uint64_t below = (uint64_t)((middle - (fraction == 0.5 ? five : 2 * five)) >> shift);
    uint64_t highest = (uint64_t)((middle + 2 * five - 1) >> shift);
    uint64_t doubled = (uint64_t)(middle >> (shift - 1));
    for (; below / 10 < highest / 10; scale--) {
        below /= 10;
        highest /= 10;
        doubled /= 10;
    }
    uint64_t nearest = (doubled + 1) / 2;
    *decimal = (struct decimal){nearest <= below ? below + 1 : nearest, -scale};
    return true;
}

/* More digits never stop a number from reading back, so the fewest are found by bisection. */
static size_t shortest_by_trial(char *text, double value, const struct float_format *format)
{
    int too_few = 0, enough = format->digits;
    while (enough - too_few > 1) {
        int digits = (too_few + enough) / 2;
        (void)snprintf(text, DIGITS_MAX - 1, "%.*e", digits - 1, value);
        if ((format == &binary32 ? strtof(text, nullptr) : strtod(text, nullptr)) == value)
            enough = digits;
        else
            too_few = digits;
    }
    return (size_t)snprintf(text, DIGITS_MAX - 1, "%.*e", enough - 1, value);
}

static size_t digits_of_unsigned(char *text, uint64_t value)
{
    size_t count = 1;
    for (uint64_t limit = 10; value >= limit; limit *= 10)
        count++;
    for (size_t i = count; i-- > 0; value /= 10)
        text[i] = (char)('0' + value % 10);
    return count;
}

size_t digits_of_integer(char *text, int64_t value)
{
    if (value >= 0)
        return digits_of_unsigned(text, (uint64_t)value);
    *text = '-';
    return 1 + digits_of_unsigned(text + 1, -(uint64_t)value);
}

static size_t insert_point(char *text, size_t length, size_t place)
{
    if (place == length)
        return length;
    memmove(text + place + 1, text + place, length - place);
    text[place] = '.';
    return length + 1;
}

/* Lays out a number with a fraction as JavaScript does: 1.2, 0.000012, 1.2e-7. */
static size_t write_decimal(char *text, struct decimal decimal)
{
    size_t length = digits_of_unsigned(text, decimal.significand);
    int point = (int)length + decimal.exponent;
    if (point > 0)
        return insert_point(text, length, (size_t)point);
    if (point > -6) {
        size_t zeros = (size_t)(2 - point);
        memmove(text + zeros, text, length);
        memset(text, '0', zeros);
        text[1] = '.';
        return zeros + length;
    }
    length = insert_point(text, length, 1);
    text[length++] = 'e';
    return length + digits_of_integer(text + length, point - 1);
}

static size_t digits_of(char *text, double value, const struct float_format *format)
{
    if (value < 0) {
        *text = '-';
        return 1 + digits_of(text + 1, -value, format);
    }
    if (value < 1e16 && value == (double)(int64_t)value)
        return digits_of_unsigned(text, (uint64_t)value);
    struct decimal decimal;
    if (shortest_exact(value, format, &decimal))
        return write_decimal(text, decimal);
    return shortest_by_trial(text, value, format);
}

size_t digits_of_double(char *text, double value)
{
    return digits_of(text, value, &binary64);
}

size_t digits_of_float(char *text, float value)
{
    return digits_of(text, value, &binary32);
}
