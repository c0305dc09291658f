#include "cli/plots/canvas.h"

#include "cli/terminal/text.h"

#include <cairo-svg.h>

#include <math.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { FONT_SIZE = 12, TICK = 4, PNG_SCALE = 2, MAX_CELLS = 1024, BAR_WIDTH = 14, BAR_STEPS = 128 };

static bool is_svg(const char *path)
{
    return cla_has_suffix(path, ".svg");
}

cairo_t *begin_page(const char *path, double width, double height)
{
    cairo_surface_t *surface =
        is_svg(path) ? cairo_svg_surface_create(cla_long_path(path).text, width, height)
                     : cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)width * PNG_SCALE,
                                                  (int)height * PNG_SCALE);
    cairo_t *page = cairo_create(surface);
    cairo_surface_destroy(surface);
    if (!is_svg(path))
        cairo_scale(page, PNG_SCALE, PNG_SCALE);
    cairo_set_source_rgb(page, 1, 1, 1);
    cairo_paint(page);
    cairo_select_font_face(page, "sans-serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_NORMAL);
    cairo_set_font_size(page, FONT_SIZE);
    return page;
}

const char *end_page(cairo_t *page, const char *path)
{
    cairo_surface_t *surface = cairo_get_target(page);
    cairo_status_t status = cairo_status(page);
    if (status == CAIRO_STATUS_SUCCESS && !is_svg(path))
        status = cairo_surface_write_to_png(surface, cla_long_path(path).text);
    cairo_surface_finish(surface);
    status = status ? status : cairo_surface_status(surface);
    cairo_destroy(page);
    return status == CAIRO_STATUS_SUCCESS ? NULL : cairo_status_to_string(status);
}

void draw_text(cairo_t *page, double x, double y, double align, const char *format, ...)
{
    char text[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cairo_text_extents_t size;
    cairo_text_extents(page, text, &size);
    cairo_set_source_rgb(page, 0.1, 0.1, 0.1);
    cairo_move_to(page, x - align * size.x_advance, y + 0.35 * FONT_SIZE);
    cairo_show_text(page, text);
    cairo_new_path(page);
}

static void draw_upright_text(cairo_t *page, double x, double y, const char *text)
{
    cairo_save(page);
    cairo_translate(page, x, y);
    cairo_rotate(page, -M_PI / 2);
    draw_text(page, 0, 0, 0.5, "%s", text);
    cairo_restore(page);
}

double frame_x(const frame *area, double value)
{
    return area->x + area->width * (value - area->left) / (area->right - area->left);
}

double frame_y(const frame *area, double value)
{
    return area->y + area->height * (value - area->top) / (area->bottom - area->top);
}

typedef struct {
    double first, step;
    int count;
} ticks;

// Multiples of 1, 2 or 5 times a power of ten, with at most `room` steps between a and b.
static ticks choose_ticks(double a, double b, double room, bool whole)
{
    const double least = fmax(fabs(b - a) / fmax(room, 1), whole ? 1 : 0),
                 power = pow(10, floor(log10(least)));
    const double step = power * (least <= power       ? 1
                                 : least <= 2 * power ? 2
                                 : least <= 5 * power ? 5
                                                      : 10);
    const double first = ceil(fmin(a, b) / step - 1e-9);
    return (ticks){first, step, (int)(floor(fmax(a, b) / step + 1e-9) - first) + 1};
}

static void stroke(cairo_t *page, double x, double y, double across, double down)
{
    cairo_move_to(page, x, y);
    cairo_rel_line_to(page, across, down);
    cairo_stroke(page);
}

// Ticks down the left side of the frame, or with `side` 1 the right.
static void draw_y_ticks(cairo_t *page, const frame *area, bool whole, int side)
{
    const ticks marks = choose_ticks(area->top, area->bottom, area->height / 28, whole);
    const double x = side > 0 ? area->x + area->width : area->x;
    cairo_set_source_rgb(page, 0.1, 0.1, 0.1);
    cairo_set_line_width(page, 0.8);
    cairo_rectangle(page, area->x, area->y, area->width, area->height);
    cairo_stroke(page);
    for (int i = 0; i < marks.count; i++) {
        const double value = (marks.first + i) * marks.step + 0.0, y = frame_y(area, value);
        stroke(page, x, y, side * TICK, 0);
        draw_text(page, x + side * (TICK + 3), y, side < 0, "%.10g", value);
    }
}

void draw_axes(cairo_t *page, const frame *area, const char *x_label, const char *y_label,
               bool whole_y)
{
    const double digits = log10(fmax(fabs(area->left), fabs(area->right)) + 1);
    const ticks marks =
        choose_ticks(area->left, area->right, area->width / (24 + 9 * digits), true);
    const double bottom = area->y + area->height;
    draw_y_ticks(page, area, whole_y, -1);
    for (int i = 0; i < marks.count; i++) {
        const double value = (marks.first + i) * marks.step + 0.0, x = frame_x(area, value);
        stroke(page, x, bottom, 0, TICK);
        draw_text(page, x, bottom + 13, 0.5, "%.10g", value);
    }
    if (x_label)
        draw_text(page, area->x + area->width / 2, bottom + 31, 0.5, "%s", x_label);
    if (y_label)
        draw_upright_text(page, 14, area->y + area->height / 2, y_label);
}

static uint32_t colour_of(double value, colour_scale scale)
{
    static const double blue[] = {8, 69, 148}, red[] = {178, 24, 43};
    if (isnan(value))
        return 0xff00ff;
    const double depth = fmin(value < 0 ? value / scale.low : value / scale.high, 1);
    uint32_t colour = 0;
    for (int i = 0; i < 3; i++)
        colour =
            colour << 8 | (uint32_t)(255 + fmax(depth, 0) * ((value < 0 ? red : blue)[i] - 255));
    return colour;
}

// Where cells must share a pixel the strongest shows, so that a sharp weight is not lost.
static double strongest(const float *values, long columns, long row, long end_row, long column,
                        long end_column)
{
    double value = 0;
    for (long r = row; r < end_row; r++)
        for (long c = column; c < end_column && !isnan(value); c++)
            value = fabsf(values[r * columns + c]) <= fabs(value) ? value : values[r * columns + c];
    return value;
}

void draw_heat_map(cairo_t *page, const frame *area, const float *values, long rows, long columns,
                   colour_scale scale)
{
    // A cell has several pixels, since SVG viewers blur an image as they enlarge it.
    const long width =
        columns > MAX_CELLS ? MAX_CELLS : columns * (long)ceil(2 * area->width / (double)columns);
    const long height =
        rows > MAX_CELLS ? MAX_CELLS : rows * (long)ceil(2 * area->height / (double)rows);
    cairo_surface_t *image =
        cairo_image_surface_create(CAIRO_FORMAT_RGB24, (int)width, (int)height);
    unsigned char *pixels = cairo_image_surface_get_data(image);
    for (long y = 0; pixels && y < height; y++) {
        for (long x = 0; x < width; x++) {
            const uint32_t colour =
                colour_of(strongest(values, columns, y * rows / height,
                                    ((y + 1) * rows + height - 1) / height, x * columns / width,
                                    ((x + 1) * columns + width - 1) / width),
                          scale);
            memcpy(pixels + y * cairo_image_surface_get_stride(image) + x * 4, &colour,
                   sizeof colour);
        }
    }
    cairo_surface_mark_dirty(image);
    cairo_save(page);
    cairo_translate(page, area->x, area->y);
    cairo_scale(page, area->width / (double)width, area->height / (double)height);
    cairo_set_source_surface(page, image, 0, 0);
    cairo_paint(page);
    cairo_restore(page);
    cairo_surface_destroy(image);
}

void draw_colour_bar(cairo_t *page, double x, double y, double height, colour_scale scale,
                     const char *label)
{
    const frame area = {x, y, BAR_WIDTH, height, 0, 1, scale.high, scale.low};
    float ramp[BAR_STEPS];
    for (int i = 0; i < BAR_STEPS; i++)
        ramp[i] = (float)(scale.high + (scale.low - scale.high) * (i + 0.5) / BAR_STEPS);
    draw_heat_map(page, &area, ramp, BAR_STEPS, 1, scale);
    draw_y_ticks(page, &area, false, 1);
    draw_upright_text(page, x + 72, y + height / 2, label);
}
