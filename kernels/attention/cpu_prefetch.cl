// Rows that a CPU work-item will soon need, prefetched a few at a time between its register tiles.
// Short sequences would otherwise wait for memory about as long as they compute.
#include "../common/cpu_tile.cl"
#include "../common/q8_rows.cl"

typedef struct {
    global const char *next;
    long step;
} row_cursor;

// Two tensors go together, since a core reads faster from several places at once. The rows need not
// exist: a prefetch never faults.
typedef struct {
    row_cursor cursors[2];
    int rows;
} prefetch_queue;

INLINE row_cursor cursor_at(const view_params *view, global const void *data, long start)
{
    const int bytes = stride_bytes(view->type);
    const row_cursor cursor = {(global const char *)data + start * bytes, view->stride[2] * bytes};
    return cursor;
}

INLINE void prefetch_rows(prefetch_queue *queue, const int2 row_bytes)
{
    if (queue->rows <= 0)
        return;
    UNROLL
    for (int i = 0; i < 4; i++) {
        row_cursor *cursor = &queue->cursors[i % 2];
        for (int at = 0; at < (i % 2 ? row_bytes.y : row_bytes.x); at += 64)
            PREFETCH(cursor->next + at);
        cursor->next += cursor->step;
    }
    queue->rows -= 2;
}

INLINE void multiply_and_prefetch(const strip_product *p, int rows, int halves,
                                  prefetch_queue *queue, const int2 row_bytes)
{
#define TILE(height) (prefetch_rows(queue, row_bytes), register_tile(p, row, height, 2))
#define HALF_TILE(height) register_tile(p, row, height, 1)
    if (halves == 2)
        FOR_TILES(row, rows, TILE);
    else
        FOR_TILES(row, rows, HALF_TILE);
#undef HALF_TILE
#undef TILE
}
