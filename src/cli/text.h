// Text from files and users, which must stay text in a terminal and in JSON.
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <jansson.h>

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

// Shows control characters as \xNN, and so all bytes past ASCII if the text is not UTF-8.
void print_text(FILE *stream, const char *text);

// A line on stderr after "clattn: ", shown likewise.
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
void vcomplain(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));

// Likewise, for a message that may have lines of its own, such as a compiler's.
void complain_in_lines(const char *message);

// A JSON string, even if the text is not UTF-8.
json_t *json_text(const char *text);

// In any letter case.
bool has_suffix(const char *path, const char *suffix);

#endif
