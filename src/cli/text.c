#include "cli/text.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LINE_SIZE = 16384 };

// UTF-8 for U+0080 to U+009F, which terminals obey as they do the controls of ASCII.
static bool starts_c1_control(const unsigned char *at)
{
    return at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;
}

static void print_escaped(FILE *stream, const char *text, bool keeps_lines)
{
    json_t *utf8 = json_string(text);
    bool in_control = false;
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        const bool escaped =
            *at < ' ' ? !(keeps_lines && *at == '\n')
                      : *at == 0x7f || (*at > 0x7f && !utf8) || in_control || starts_c1_control(at);
        in_control = starts_c1_control(at);
        if (escaped)
            fprintf(stream, "\\x%02x", *at);
        else
            fputc(*at, stream);
    }
    json_decref(utf8);
}

void print_text(FILE *stream, const char *text)
{
    print_escaped(stream, text, false);
}

static void print_complaint(const char *message, bool keeps_lines)
{
    fputs("clattn: ", stderr);
    print_escaped(stderr, message, keeps_lines);
    fputc('\n', stderr);
}

void vcomplain(const char *format, va_list arguments)
{
    char line[LINE_SIZE];
    vsnprintf(line, sizeof line, format, arguments);
    print_complaint(line, false);
}

void complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vcomplain(format, arguments);
    va_end(arguments);
}

void complain_in_lines(const char *message)
{
    print_complaint(message, true);
}

json_t *json_text(const char *text)
{
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    for (char *at = plain; at && *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    string = string ? string : json_string(plain);
    free(plain);
    return string;
}

bool has_suffix(const char *path, const char *suffix)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}
