// Drawing with Cairo: a page, text, axes and colours.
#ifndef CLI_CANVAS_H
#define CLI_CANVAS_H

#include "runtime/call/error.h"

#include <cairo.h>

#include <stdbool.h>

// Where data is drawn, and the values at its edges. `top` may be below `bottom` in value.
typedef struct {
    double x, y, width, height;
    double left, right, top, bottom;
} frame;

// A page for an SVG or PNG file, by its suffix.
cairo_t *begin_page(const char *path, double width, double height);

// Writes and frees the page. Returns NULL, or why it could not be written.
const char *end_page(cairo_t *page, const char *path);

// `align` is 0 for text that starts at the point, 0.5 for centred, and 1 for text that ends there.
void draw_text(cairo_t *page, double x, double y, double align, const char *format, ...)
    CLA_PRINTF(5);

double frame_x(const frame *area, double value);
double frame_y(const frame *area, double value);

// The border with ticks. A label may be NULL. `whole_y` keeps the y ticks to whole numbers, as x's
// are.
void draw_axes(cairo_t *page, const frame *area, const char *x_label, const char *y_label,
               bool whole_y);

// Colours for the values from `low` to `high`: white to blue, or red through white to blue if `low`
// is negative. NaN is magenta.
typedef struct {
    double low, high;
} colour_scale;

// A matrix that fills the frame, with row 0 at the top.
void draw_heat_map(cairo_t *page, const frame *area, const float *values, long rows, long columns,
                   colour_scale scale);

void draw_colour_bar(cairo_t *page, double x, double y, double height, colour_scale scale,
                     const char *label);

#endif
