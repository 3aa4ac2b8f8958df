#include "server/base/log.h"

#include "server/base/escape.h"

#include <glib.h>
#include <stdio.h>
#include <string.h>

const char *const log_level_names[] = {"debug", "info", "warning", "error", nullptr};
const char *const log_format_names[] = {"text", "json", nullptr};

static enum log_format chosen_format = LOG_TEXT;
static enum log_level least_level = LOG_INFO;

void log_configure(enum log_format format, enum log_level least)
{
    chosen_format = format;
    least_level = least;
}

static void write_text(const char *time, enum log_level level, const char *message)
{
    g_autofree char *line = escape_controls(message);
    fprintf(stderr, "%s %s %s\n", time, log_level_names[level], line);
}

static void write_json(const char *time, enum log_level level, const char *message)
{
    g_autofree char *head = g_strdup_printf("{\"time\":\"%s\",\"level\":\"%s\",\"message\":", time,
                                            log_level_names[level]);
    struct bytes line = {};
    bytes_put(&line, head, strlen(head));
    escape_json(&line, message, strlen(message));
    bytes_put(&line, "}\n", 2);
    if (!line.failed)
        fwrite(line.data, 1, line.size, stderr);
    bytes_clear(&line);
}

void log_write(enum log_level level, const char *format, ...)
{
    if (level < least_level)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    struct timespec now;
    struct tm utc;
    char time[64];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t length = strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &utc));
    snprintf(time + length, sizeof time - length, ".%03ldZ", now.tv_nsec / 1000000);
    (chosen_format == LOG_JSON ? write_json : write_text)(time, level, message);
}
