#include "server/formats/notes.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_NOTES = 50, NOTE_SIZE = 600 };

void note(struct notes *notes, const char *format, ...)
{
    if (++notes->count > MOST_NOTES)
        return;
    char text[NOTE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    notes->failed |= !texts_add(notes->warnings, "%s", text);
}

bool notes_finish(struct notes *notes, struct error *error)
{
    if (notes->count > MOST_NOTES)
        notes->failed |= !texts_add(notes->warnings, "%zu more warnings are left out",
                                    notes->count - MOST_NOTES);
    return !notes->failed || error_no_memory(error);
}
