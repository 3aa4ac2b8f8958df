#include "server/base/log.h"

#include "server/json/emit.h"

#include <glib.h>
#include <stdio.h>

const char *const log_level_names[] = {"debug", "info", "warning", "error", NULL};
const char *const log_format_names[] = {"text", "json", NULL};

static enum log_format chosen_format = LOG_TEXT;
static enum log_level least_level = LOG_INFO;

void log_configure(enum log_format format, enum log_level least)
{
    chosen_format = format;
    least_level = least;
}

/* Users' text can neither start a line of its own nor steer a terminal. */
static char *one_line(const char *message)
{
    g_autofree char *valid = g_utf8_make_valid(message, -1);
    GString *line = g_string_new(NULL);
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(line, "\\x%02x", character);
        else
            g_string_append_unichar(line, character);
    }
    return g_string_free(line, FALSE);
}

static void write_text(const char *time, enum log_level level, const char *message)
{
    g_autofree char *line = one_line(message);
    fprintf(stderr, "%s %s %s\n", time, log_level_names[level], line);
}

static void write_json(const char *time, enum log_level level, const char *message)
{
    struct bytes line = {0};
    emit_object(&line, NULL);
    emit_text(&line, "time", time);
    emit_text(&line, "level", log_level_names[level]);
    emit_text(&line, "message", message);
    emit_object_end(&line);
    bytes_put(&line, "\n", 1);
    if (!line.failed)
        fwrite(line.data, 1, line.size, stderr);
    free(line.data);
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
