// A stream computes graphs, and keeps their plans from one token to the next.
#include "backend/backend.h"
#include "graph/plan.h"
#include "memory/transfers.h"

// The scheduler numbers a graph's parts in a row, so each of them finds a place of its own.
enum { MOST_PLANS = 256 };

typedef struct {
    struct ggml_backend handle;
    plan plans[MOST_PLANS]; // by their graphs' numbers
} stream;

static job begin(ggml_backend_t backend)
{
    return job_begin(backend->device->context);
}

static const char *get_name(ggml_backend_t backend)
{
    const device *own = backend->device->context;
    return own->name;
}

static void free_stream(ggml_backend_t backend)
{
    job work = begin(backend);
    stream *own = backend->context;
    device_wait(&work);
    for (int i = 0; i < MOST_PLANS; i++)
        plan_release(&own->plans[i]);
    free(own);
    device_remove_user(&work);
    job_end(&work);
}

static void set_tensor_async(ggml_backend_t backend, ggml_tensor *tensor, const void *data,
                             size_t offset, size_t size)
{
    job work = begin(backend);
    write_bytes(&work, tensor, offset, size, data);
    job_end(&work);
}

static void get_tensor_async(ggml_backend_t backend, const ggml_tensor *tensor, void *data,
                             size_t offset, size_t size)
{
    job work = begin(backend);
    read_bytes(&work, tensor, offset, size, data);
    job_end(&work);
}

static void synchronize(ggml_backend_t backend)
{
    job work = begin(backend);
    device_wait(&work);
    job_end(&work);
}

static enum ggml_status graph_compute(ggml_backend_t backend, ggml_cgraph *graph)
{
    job work = begin(backend);
    stream *own = backend->context;
    plan *kept = &own->plans[graph->uid % MOST_PLANS];
    // A graph with the number 0 cannot be known again.
    if (graph->uid == 0 || graph->uid != kept->graph_number) {
        plan_release(kept);
        *kept = plan_create(&work, graph);
    }
    plan_run(&work, kept);
    check_opencl(&work, opencl.Flush(work.device->queue), "starting the work");
    return job_end(&work);
}

static void graph_optimize(ggml_backend_t backend, ggml_cgraph *graph,
                           struct ggml_backend_graph_optimize_params *allocator)
{
    (void)backend;
    reorder_for_fusion(graph, allocator);
}

static const struct ggml_backend_i stream_interface = {.get_name = get_name,
                                                       .free = free_stream,
                                                       .set_tensor_async = set_tensor_async,
                                                       .get_tensor_async = get_tensor_async,
                                                       .synchronize = synchronize,
                                                       .graph_compute = graph_compute,
                                                       .graph_optimize = graph_optimize};

ggml_backend_t stream_create(device *own)
{
    static ggml_guid guid = {0x63, 0x6c, 0x61, 0x74, 0x74, 0x6e, 0x4f, 0xd1,
                             0x9a, 0x37, 0x5e, 0xc2, 0x08, 0xb4, 0x71, 0xe6};
    job work = job_begin(own);
    stream *created = job_allocate(&work, sizeof *created);
    if (created && device_add_user(&work)) {
        created->handle = (struct ggml_backend){&guid, stream_interface, &own->handle, created};
    } else {
        free(created);
        created = NULL;
    }
    job_end(&work);
    return created ? &created->handle : NULL;
}
