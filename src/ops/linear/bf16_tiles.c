#include "ops/linear/bf16_tiles.h"

#include "ops/linear/projection.h"

enum {
    COLUMNS = 256, // that share one rounding of x
    DEPTH = 256,   // a stage of a panel then takes half of the first-level cache
};

bool cla_fit_bf16_panels(const cla_fitting *fitting, cla_tile *tile)
{
    const cla_request *request = fitting->request;
    // Weights that were packed under another tuning keep their vectors.
    tile->lanes = request->panel_width ? request->panel_width / 2 : tile->lanes;
    tile->panel_width = 2 * tile->lanes;
    // With fewer rows, only the columns give every core its work.
    tile->tile_columns = request->form == CLA_MANY_ROWS ? COLUMNS : COLUMNS / 2;
    tile->tile_depth = DEPTH;
    tile->item_rows = fitting->tuning->cpu_tile_height;
    // With fewer rows, reading the weights is all the work.
    return request->stored_dtype == CLATTN_BF16 &&
           (request->form == CLA_SOME_ROWS || request->form == CLA_MANY_ROWS);
}

bool cla_fit_avx512_bf16_panels(const cla_fitting *fitting, cla_tile *tile)
{
    return cla_fit_bf16_panels(fitting, tile) && tile->lanes == 16;
}
