#include "server/formats/chunk.h"

#include "core/base/vectorized.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

enum { MOST_PLACES = 9, AS_FLOATS = 0xff };

/* A cell is (base + code) / 10^places, and the largest code stands for a missing one. */
struct __attribute__((packed)) head {
    double base;
    uint8_t width, places, has_missing;
};

static double scale_of(int places)
{
    double scale = 1;
    while (places--)
        scale *= 10;
    return scale;
}

/* The nearest integer to a value below 2^51, without a call. */
static double nearest(double value)
{
    return (value + 0x1.8p52) - 0x1.8p52;
}

static double largest_code(size_t width)
{
    return (double)((1ULL << 8 * width) - 1);
}

static struct summary summarize(const double *cells, size_t count)
{
    double min = INFINITY, max = -INFINITY, fractions = 0, missing = 0;
#pragma omp simd simdlen(8) reduction(min : min) reduction(max : max)                              \
    reduction(+ : fractions, missing)
    for (size_t i = 0; i < count; i++) {
        double cell = cells[i];
        min = cell < min ? cell : min;
        max = cell > max ? cell : max;
        fractions += fabs(cell) < 0x1p51 ? fabs(cell - nearest(cell)) : 0;
        missing += isnan(cell) ? 1 : 0;
    }
    return (struct summary){min, max, (size_t)missing, fractions == 0};
}

/* The fewest decimal places that give every cell back exactly, or more than MOST_PLACES. */
static int places_needed(const double *cells, size_t count)
{
    int places = 1;
    double scale = 10;
    for (size_t i = 0; i < count; i++)
        while (nearest(cells[i] * scale) / scale != cells[i] && !isnan(cells[i])) {
            if (++places > MOST_PLACES)
                return places;
            scale *= 10;
        }
    return places;
}

static bool are_floats(const double *cells, size_t count)
{
    double inexact = 0;
#pragma omp simd reduction(+ : inexact)
    for (size_t i = 0; i < count; i++)
        inexact += islessgreater((float)cells[i], cells[i]) ? 1 : 0;
    return inexact == 0;
}

static struct head choose_head(const double *cells, size_t count, struct summary summary)
{
    if (summary.missing == count)
        return (struct head){.has_missing = true};
    int places = summary.whole ? 0 : places_needed(cells, count);
    double low = summary.min * scale_of(places), high = summary.max * scale_of(places);
    if (places <= MOST_PLACES && low > -0x1p50 && high < 0x1p50)
        for (uint8_t width = 0; width <= 4; width += width ? width : 1)
            if (nearest(high) - nearest(low) + (summary.missing > 0) <= largest_code(width))
                return (struct head){nearest(low), width, (uint8_t)places, summary.missing > 0};
    return (struct head){.width = are_floats(cells, count) ? 4 : 8, .places = AS_FLOATS};
}

/* These two are inlined for each width, so that their copies become plain loads and stores. */
static inline __attribute__((always_inline)) void
write_codes(unsigned char *out, const double *cells, size_t count, struct head head, size_t width)
{
    double scale = scale_of(head.places), missing = largest_code(width);
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        double exact = nearest(cells[i] * scale) - head.base;
        double code = exact < missing ? exact : missing;
        if (width == 1)
            out[i] = (uint8_t)code;
        else
            memcpy(out + i * width, &(uint32_t){(uint32_t)code}, width);
    }
}

static inline __attribute__((always_inline)) void
read_codes(const unsigned char *in, double *cells, size_t count, double base, size_t width)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        uint32_t code = 0;
        memcpy(&code, in + i * width, width);
        cells[i] = base + code;
    }
}

VECTORIZED struct summary chunk_pack(struct bytes *out, const double *cells, size_t count)
{
    struct summary summary = summarize(cells, count);
    struct head head = choose_head(cells, count, summary);
    BYTES_PUT(out, head);
    unsigned char *room = bytes_extend(out, count * head.width);
    if (!room)
        return summary;
    if (head.width == 8)
        memcpy(room, cells, count * sizeof *cells);
    else if (head.places == AS_FLOATS)
        for (size_t i = 0; i < count; i++)
            memcpy(room + i * sizeof(float), &(float){(float)cells[i]}, sizeof(float));
    else if (head.width == 4)
        write_codes(room, cells, count, head, 4);
    else if (head.width == 2)
        write_codes(room, cells, count, head, 2);
    else if (head.width == 1)
        write_codes(room, cells, count, head, 1);
    return summary;
}

static void read_floats(const unsigned char *in, double *cells, size_t count)
{
#pragma omp simd
    for (size_t i = 0; i < count; i++) {
        float cell;
        memcpy(&cell, in + i * sizeof cell, sizeof cell);
        cells[i] = cell;
    }
}

static void finish_codes(double *cells, size_t count, struct head head)
{
    double missing = head.has_missing ? head.base + largest_code(head.width) : NAN;
    double scale = scale_of(head.places);
#pragma omp simd
    for (size_t i = 0; i < count; i++)
        cells[i] = cells[i] == missing ? NAN : cells[i] / scale;
}

VECTORIZED bool chunk_unpack(struct cursor chunk, size_t first, size_t count, double *cells)
{
    struct head head;
    CURSOR_GET(&chunk, head);
    cursor_take(&chunk, first, head.width);
    const unsigned char *in = cursor_take(&chunk, count, head.width);
    if (!in)
        return false;
    if (head.width == 8)
        memcpy(cells, in, count * sizeof *cells);
    else if (head.width == 4 && head.places == AS_FLOATS)
        read_floats(in, cells, count);
    else if (head.width == 4)
        read_codes(in, cells, count, head.base, 4);
    else if (head.width == 2)
        read_codes(in, cells, count, head.base, 2);
    else if (head.width == 1)
        read_codes(in, cells, count, head.base, 1);
    else if (head.width == 0)
        read_codes(in, cells, count, head.base, 0);
    else
        return false;
    if (head.places != AS_FLOATS && head.width < 8 && (head.places || head.has_missing))
        finish_codes(cells, count, head);
    return true;
}
