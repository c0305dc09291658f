// A projection of one row for CPU devices. A work-item takes one run of panels; row_of_floats.cl
// has the -D options.
#include "row_of_floats.cl"

KERNEL matvec_cpu(long first_group, LINEAR_ARGUMENTS)
{
    staged_x staged;
    stage_x(&p, x, norm_weight, norm_bias, &staged);
    project_run(&p, &staged, weights, bias, RESULTS, run_of(&p, GROUP_ID));
}
