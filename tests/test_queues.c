// The application's own context, queue, buffers and events.
#include "groups.h"
#include "small_layer.h"

enum { L = 40, COUNT = L * SMALL_WIDTH, MARGIN = 5 };

static cl_command_queue own_queue(cl_context *cl, bool out_of_order)
{
    cl_device_id device = NULL;
    cl_command_queue_properties supported = 0;
    assert_ok(clattn_device_find(NULL, &device));
    ck_assert_int_eq(
        clGetDeviceInfo(device, CL_DEVICE_QUEUE_PROPERTIES, sizeof supported, &supported, NULL),
        CL_SUCCESS);
    *cl = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(
        *cl, device, out_of_order ? supported & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE : 0, NULL);
    ck_assert_ptr_nonnull(queue);
    return queue;
}

// The input arrives only after the call has returned, so a call that blocked would hang, and one
// that ignored its wait list would read zeros.
START_TEST(a_run_waits_for_its_list_and_never_blocks)
{
    float x[COUNT], expected[COUNT], got[COUNT], zeros[MARGIN + 2 * COUNT] = {0};
    cl_context cl = NULL;
    cl_command_queue queue = own_queue(&cl, _i);
    cl_command_queue other =
        clCreateCommandQueue(cl, clattn_context_device(test_context()), 0, NULL);
    clattn_context *context = new_context((clattn_context_desc){.queue = queue});
    ck_assert(clattn_context_queue(context) == queue && clattn_context_cl_context(context) == cl);
    clattn_layer *layer = NULL;
    fill(x, COUNT, 1);
    assert_ok(create_small_layer(context, &layer));
    clattn_layer_args args = small_args(x, expected, 1, L);
    assert_ok(clattn_layer_run(layer, &args, NULL, NULL));

    cl_mem buffer = clCreateBuffer(cl, CL_MEM_COPY_HOST_PTR, sizeof zeros, zeros, NULL);
    args.x = args.out = clattn_device_tensor(buffer, CLATTN_F32, CLATTN_SHAPE(1, L, SMALL_WIDTH));
    args.x.offset = MARGIN;
    args.out.offset = MARGIN + COUNT;
    cl_event gate = clCreateUserEvent(cl, NULL), written = NULL, done = NULL;
    ck_assert_int_eq(clEnqueueWriteBuffer(other, buffer, CL_FALSE, MARGIN * sizeof(float), sizeof x,
                                          x, 1, &gate, &written),
                     CL_SUCCESS);
    ck_assert_int_eq(clFlush(other), CL_SUCCESS);
    assert_ok(clattn_layer_run(layer, &args, NULL,
                               &(clattn_sync){sizeof(clattn_sync), 1, &written, &done}));
    cl_int state = CL_COMPLETE;
    clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    clSetUserEventStatus(gate, CL_COMPLETE);
    ck_assert_int_gt(state, CL_COMPLETE);
    ck_assert_int_eq(clEnqueueReadBuffer(other, buffer, CL_TRUE, (MARGIN + COUNT) * sizeof(float),
                                         sizeof got, got, 1, &done, NULL),
                     CL_SUCCESS);
    assert_close(got, expected, COUNT, 0);

    clReleaseEvent(gate);
    clReleaseEvent(written);
    clReleaseEvent(done);
    clReleaseMemObject(buffer);
    clattn_layer_destroy(layer);
    clattn_context_destroy(context);
    clReleaseCommandQueue(other);
    clReleaseCommandQueue(queue);
    clReleaseContext(cl);
}
END_TEST

START_TEST(an_out_of_order_queue_gives_right_results)
{
    cl_context cl = NULL;
    cl_command_queue queue = own_queue(&cl, true);
    clattn_context *context = new_context((clattn_context_desc){.queue = queue});
    clReleaseCommandQueue(queue); // the library has its own references
    clReleaseContext(cl);
    for (int seed = 0; seed < 4; seed++) {
        assert_ok(trial_on(
            context, cla_layer_trial,
            &(cla_layer_case){{2, 2, 1, 70, 70, 20, 12, CLA_WITH_CAUSAL}, {200}, true, NULL, 9},
            seed));
        assert_ok(trial_on(context, cla_layer_backward_trial,
                           &(cla_layer_case){{2, 2, 1, 20, 20, 20, 12}, {18}, true}, seed));
    }
    clattn_context_destroy(context);
}
END_TEST

void add_queues_tests(TCase *group)
{
    ADD_TESTS(group, {a_run_waits_for_its_list_and_never_blocks, 2},
              {an_out_of_order_queue_gives_right_results});
}
