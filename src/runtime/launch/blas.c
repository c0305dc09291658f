#include "runtime/launch/blas.h"

#include "runtime/call/context.h"
#include "runtime/launch/clblast.h"

#include <clattn/tuning.h>

#include <inttypes.h>
#include <limits.h>

// CLBlast's caches and parameter database are not safe for several threads.
static cla_mutex blas_lock = CLA_NEW_MUTEX;

struct cla_clblast_table cla_clblast;

static void open_clblast(void)
{
#if defined(_WIN32)
    const char *usual = "clblast.dll";
#elif defined(__APPLE__)
    const char *usual = "libclblast.1.dylib";
#else
    const char *usual = "libclblast.so.1";
#endif
    const cla_path chosen = cla_environment_path("CLATTN_CLBLAST_LIBRARY");
    void *library = cla_open_library(chosen.text[0] ? chosen.text : usual);
    const struct cla_clblast_table found = {
        (cla_batched_sgemm *)cla_find_function(library, "CLBlastSgemmStridedBatched"),
        (cla_override_parameters *)cla_find_function(library, "CLBlastOverrideParameters"),
        (cla_clear_cache *)cla_find_function(library, "CLBlastClearCache")};
    cla_mutex_lock(&blas_lock);
    if (found.batched_sgemm && found.override_parameters && found.clear_cache)
        cla_clblast = found;
    cla_mutex_unlock(&blas_lock);
}

bool cla_has_blas(void)
{
    static cla_once once = CLA_NEW_ONCE;
    cla_run_once(&once, open_clblast);
    return cla_clblast.batched_sgemm != NULL;
}

static void check_result(cla_call *call, int code, const char *what)
{
    if (code <= CLBLAST_HIGHEST_ERROR)
        cla_fail(call, CLATTN_DRIVER_FAILED, "%s failed with CLBlast status %d", what, code);
    cla_cl_result(call, (cl_int)code, what);
}

void cla_sgemm(cla_call *call, const cla_view *a, const cla_view *b, const cla_view *c)
{
    const int64_t largest =
        cla_max(cla_max(cla_elements(a->shape), cla_elements(b->shape)), cla_elements(c->shape));
    if (!cla_ensure(call, largest <= INT_MAX, CLATTN_UNSUPPORTED,
                    "an operand has %" PRId64 " elements, and CLBlast indexes 2^31", largest) ||
        call->dry)
        return;
    const size_t m = (size_t)c->shape[2], n = (size_t)c->shape[3], k = (size_t)a->shape[3];
    const bool a_flipped = !cla_is_packed(a), b_flipped = !cla_is_packed(b);
    cl_command_queue queue = call->queue;
    cla_mutex_lock(&blas_lock);
    const int code = cla_clblast.batched_sgemm(
        CLBLAST_ROW_MAJOR, a_flipped ? CLBLAST_TRANSPOSED : CLBLAST_AS_STORED,
        b_flipped ? CLBLAST_AS_STORED : CLBLAST_TRANSPOSED, m, n, k, 1, a->buffer, 0,
        a_flipped ? m : k, m * k, b->buffer, 0, b_flipped ? n : k, n * k, 0, c->buffer, 0, n, m * n,
        (size_t)(c->shape[0] * c->shape[1]), &queue, NULL);
    cla_mutex_unlock(&blas_lock);
    check_result(call, code, "CLBlastSgemmStridedBatched");
    cla_keep_order(call);
    cla_pace(call, 2.0 * (double)cla_elements(c->shape) * (double)k);
}

typedef struct {
    const char *name;
    size_t value;
} blas_parameter;

static void override(cla_call *call, const char *kernel, const blas_parameter *parameters,
                     size_t count)
{
    enum { MAX_PARAMETERS = 16 };
    const char *names[MAX_PARAMETERS];
    size_t values[MAX_PARAMETERS];
    for (size_t i = 0; i < count; i++) {
        names[i] = parameters[i].name;
        values[i] = parameters[i].value;
    }
    if (!cla_ok(call))
        return;
    cla_mutex_lock(&blas_lock);
    const int code = cla_clblast.override_parameters(call->context->device_id, kernel,
                                                     CLBLAST_SINGLE, count, names, values);
    cla_mutex_unlock(&blas_lock);
    check_result(call, code, "CLBlastOverrideParameters");
}

static void apply_parameters(cla_call *call, const cla_tuning *tuning)
{
    const size_t tile = (size_t)tuning->clblast_tile, side = (size_t)tuning->clblast_team_side;
    const size_t vector_m = (size_t)tuning->clblast_vector_m,
                 vector_n = (size_t)tuning->clblast_vector_n;
    const size_t kreg = (size_t)tuning->clblast_kreg;
    const bool in_registers = kreg > 0; // otherwise tiles pass through local memory
    const clattn_device_info *info = &call->context->device.info;
    if (!cla_require(call,
                     tile >= side * vector_m && tile >= side * vector_n &&
                         side * side <= info->max_work_group_size &&
                         (in_registers ? kreg >= vector_n
                                       : side <= CLA_BLAS_DEPTH_STEP &&
                                             2 * tile * CLA_BLAS_DEPTH_STEP * sizeof(float) <=
                                                 info->local_memory_bytes),
                     "clblast_tile %zu, team side %zu, vectors %zu and %zu and kreg %zu do not fit "
                     "each other or the device",
                     tile, side, vector_m, vector_n, kreg))
        return;
    const blas_parameter gemm[] = {{"GEMMK", in_registers},
                                   {"KREG", in_registers ? kreg : 1},
                                   {"KWG", in_registers ? 1 : CLA_BLAS_DEPTH_STEP},
                                   {"KWI", in_registers ? 1 : 2},
                                   {"MDIMA", side},
                                   {"MDIMC", side},
                                   {"NDIMB", side},
                                   {"NDIMC", side},
                                   {"MWG", tile},
                                   {"NWG", tile},
                                   {"SA", !in_registers},
                                   {"SB", !in_registers},
                                   {"STRM", 0},
                                   {"STRN", 0},
                                   {"VWM", vector_m},
                                   {"VWN", vector_n}};
    override(call, "Xgemm", gemm, CLA_COUNT(gemm));
    call->context->square_blas_tiles |= cla_ok(call);
    override(call, "GemmRoutine", &(blas_parameter){"XGEMM_MIN_INDIRECT_SIZE", 0}, 1);
}

clattn_status clattn_tuning_apply_to_clblast(clattn_context *context)
{
    cla_call call;
    if (cla_lock(&call, context) && context->tuning.clblast_tile != 0 && cla_has_blas())
        apply_parameters(&call, &context->tuning);
    return cla_unlock(&call);
}

void clattn_release_clblast_programs(void)
{
    cla_mutex_lock(&blas_lock);
    if (cla_clblast.clear_cache)
        cla_clblast.clear_cache();
    cla_mutex_unlock(&blas_lock);
}
