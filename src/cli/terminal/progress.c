#include "cli/terminal/progress.h"

#include "cli/system/system.h"
#include "trials/timing.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// There is one stderr, whoever writes to it.
static bool showing;
static double shown_at;

void show_progress(const char *text)
{
    const char *terminal = getenv("TERM");
    shown_at = cla_seconds();
    if (!stderr_is_terminal() || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    fprintf(stderr, "\r%s\033[K", text);
    showing = true;
}

void show_count(const char *what, int64_t done, int64_t total)
{
    if (cla_seconds() - shown_at < 0.1)
        return;
    char text[128];
    snprintf(text, sizeof text, "%s %" PRId64 " of %" PRId64, what, done, total);
    show_progress(text);
}

void clear_progress(void)
{
    if (showing)
        fputs("\r\033[K", stderr);
    showing = false;
}
