// Text from files and users, which must stay text in a terminal and in JSON.
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include "runtime/call/error.h"
#include "runtime/files/files.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// The code point at `*text`, which moves past it; NOT_UTF8 for a byte that starts none.
enum { NOT_UTF8 = 0x110000 };
uint32_t take_character(const char **text);

// Shows control characters, and bytes that are not UTF-8, as \xNN.
void print_text(FILE *stream, const char *text);

// A line on stderr after "clattn: ", shown as print_text() does.
void complain(const char *format, ...) CLA_PRINTF(1);
void vcomplain(const char *format, va_list arguments) CLA_FORMAT(1, 0);

// This one keeps the message's own lines, as a compiler's log needs.
void complain_in_lines(const char *message);

#endif
