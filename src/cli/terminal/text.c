#include "cli/terminal/text.h"

enum { LINE_SIZE = 16384 };

uint32_t take_character(const char **text)
{
    static const uint32_t least[] = {0, 0x80, 0x800, 0x10000}; // shorter forms exist below these
    const unsigned char *at = (const unsigned char *)(*text)++;
    if (*at < 0xc0 || *at >= 0xf8)
        return *at < 0x80 ? *at : NOT_UTF8;
    const int more = 1 + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = *at & (0x3fU >> more);
    for (int i = 1; i <= more; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return NOT_UTF8;
        code = code << 6 | (at[i] & 0x3fU);
    }
    if (code < least[more] || code >= NOT_UTF8 || (code >= 0xd800 && code < 0xe000))
        return NOT_UTF8;
    *text += more;
    return code;
}

static void print_escaped(FILE *stream, const char *text, bool keeps_lines)
{
    while (*text) {
        const char *start = text;
        const uint32_t code = take_character(&text);
        // Terminals obey U+0080 to U+009F as they do the controls of ASCII.
        const bool escaped = code < ' ' ? !(keeps_lines && code == '\n')
                                        : (code >= 0x7f && code < 0xa0) || code == NOT_UTF8;
        for (; start < text; start++)
            fprintf(stream, escaped ? "\\x%02x" : "%c", (unsigned char)*start);
    }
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
