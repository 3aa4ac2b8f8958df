/* How a fallible function says what went wrong. It returns false or NULL and fills one of these. */
#pragma once

enum error_kind {
    ERROR_NONE,
    ERROR_UNREADABLE, /* the input is not in its format at all */
    ERROR_INVALID,    /* the input is readable, but not allowed */
    ERROR_NOT_FOUND,
    ERROR_CONFLICT, /* right input, wrong state */
    ERROR_TOO_LARGE,
    ERROR_BUSY,
    ERROR_DISK_FULL,
    ERROR_NO_MEMORY,
    ERROR_INTERNAL,
};

struct error {
    enum error_kind kind;
    const char *code;  /* a stable snake_case literal */
    char pointer[256]; /* JSON pointer to the field at fault, or empty */
    char detail[768];  /* what to change; may be cut in mid-character */
};

[[gnu::format(printf, 5, 6)]]
void error_record(struct error *error, enum error_kind kind, const char *code, const char *pointer,
                  const char *format, ...);

/* These are false, so that `return error_set(...)` fails, and macros, so that analyzers know it. */
#define error_set(error, kind, code, ...) (error_record(error, kind, code, "", __VA_ARGS__), false)
#define error_at(error, pointer, ...)                                                              \
    (error_record(error, ERROR_INVALID, "invalid_field", pointer, __VA_ARGS__), false)
#define error_no_memory(error)                                                                     \
    error_set(error, ERROR_NO_MEMORY, "out_of_memory", "there is not enough memory")
