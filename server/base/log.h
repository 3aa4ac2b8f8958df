/* The log: one line for each entry, on standard error. Any thread may call, with any text. */
#pragma once

enum log_level { LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR };
enum log_format { LOG_TEXT, LOG_JSON };

/* In the order of the enums, ending with NULL. */
extern const char *const log_level_names[], *const log_format_names[];

/* Call before other threads start. */
void log_configure(enum log_format format, enum log_level least);
[[gnu::format(printf, 2, 3)]]
void log_write(enum log_level level, const char *format, ...);

#define log_debug(...) log_write(LOG_DEBUG, __VA_ARGS__)
#define log_info(...) log_write(LOG_INFO, __VA_ARGS__)
#define log_warning(...) log_write(LOG_WARNING, __VA_ARGS__)
#define log_error(...) log_write(LOG_ERROR, __VA_ARGS__)
