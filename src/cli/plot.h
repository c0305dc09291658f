// Pictures for --plot, as PNG or SVG by the file's suffix. The tensors are packed f32 on the host.
#ifndef CLI_PLOT_H
#define CLI_PLOT_H

#include "cli/session.h"

// Exits unless --plot, if given, names a format that can be drawn.
void check_plot_format(session *cli);

// A heat map for each head of weights [B, H, Lq, Lk].
void plot_weights(session *cli, clattn_tensor weights);

// The first item of an encoding [..., L, E]: a heat map, or curves with --columns.
void plot_encoding(session *cli, clattn_tensor table, int64_t first_position);

#endif
