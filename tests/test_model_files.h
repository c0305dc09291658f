// Part of the group checkpoint.
#ifndef TEST_MODEL_FILES_H
#define TEST_MODEL_FILES_H

#include "support.h"

void add_model_files_tests(TCase *group);

#endif
