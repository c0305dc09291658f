// Stands in for a Pixel's OpenCL library, which exports only these two and starts switched off.
#include <dlfcn.h>
#include <stddef.h>

static void *driver;

void enableOpenCL(void)
{
    driver = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
}

void *loadOpenCLPointer(const char *name)
{
    return driver ? dlsym(driver, name) : NULL;
}
