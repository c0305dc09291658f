// The one place where the library's sources get the OpenCL functions.
#ifndef CLA_OPENCL_H
#define CLA_OPENCL_H

#include <clattn/device.h>

#endif
