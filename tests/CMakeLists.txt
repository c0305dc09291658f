enable_language(CXX)
pkg_check_modules(check REQUIRED IMPORTED_TARGET check)
find_library(CLATTN_CLBLAST_LIBRARY clblast REQUIRED)

# The shared library hides the reference, so the tests have their own copy.
file(GLOB reference_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/selftest/*.c)
list(FILTER reference_sources EXCLUDE REGEX "/selftest.c$")
add_library(test_support STATIC support.c decoder.c small_layer.c wide_model.c paged_walk.c ${reference_sources} ${PROJECT_SOURCE_DIR}/src/trials/trials.c)
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC PkgConfig::check OpenCL::OpenCL ${CLATTN_CLBLAST_LIBRARY} Threads::Threads m)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
add_executable(clattn-tests main.c ${test_sources})
target_compile_definitions(clattn-tests PRIVATE STORED_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/stored")
target_link_libraries(clattn-tests PRIVATE test_support clattn::io PkgConfig::libzip)

file(GLOB fault_sources CONFIGURE_DEPENDS faults/*.c)
add_executable(clattn-faults ${fault_sources})
target_link_libraries(clattn-faults PRIVATE test_support clattn::io_static)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS faults/shim.c)
file(STRINGS faults/shim.c wrapped REGEX "^WRAP")
list(TRANSFORM wrapped REPLACE "^WRAP(_[A-Z]+\\(|\\([^,]+, )([A-Za-z]+).*" "LINKER:--wrap=\\2")
target_compile_definitions(clattn-faults PRIVATE PROGRAM_FOLDER="${PROJECT_BINARY_DIR}/generated/programs")
target_include_directories(clattn-faults PRIVATE ${PROJECT_SOURCE_DIR}/kernels ${PROJECT_BINARY_DIR}/generated)
target_link_options(clattn-faults PRIVATE ${wrapped})

if(CLATTN_GGML_SOURCE_DIR)
  add_subdirectory(ggml)
endif()

# The example includes the core's headers, and io.h is added, so that all are compiled as C++.
foreach(standard 17 20)
  add_executable(first-cpp${standard} ${PROJECT_SOURCE_DIR}/examples/first.cpp)
  set_target_properties(first-cpp${standard} PROPERTIES CXX_STANDARD ${standard} CXX_EXTENSIONS OFF)
  target_compile_options(first-cpp${standard} PRIVATE -include clattn/io.h)
  target_link_libraries(first-cpp${standard} PRIVATE clattn::io)
endforeach()

# The driver's own cache is shared by all tests; the user's folders are left alone.
set(CLATTN_TEST_DRIVER_CACHE ${PROJECT_BINARY_DIR}/driver-cache CACHE PATH "POCL_CACHE_DIR of the tests")
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
file(MAKE_DIRECTORY ${locales})
function(clattn_test name environment)
  add_test(NAME ${name} COMMAND ${ARGN})
  # PoCL compiles a kernel once for its binary, and again for the size of its work-groups. The demo
  # runs that way, as users do. The rest spare the second time.
  if(NOT name STREQUAL demo)
    list(APPEND environment POCL_WORK_GROUP_SPECIALIZATION=0)
  endif()
  list(APPEND environment POCL_CACHE_DIR=${CLATTN_TEST_DRIVER_CACHE} LOCPATH=${locales}
       CLATTN_CACHE_DIR=${PROJECT_BINARY_DIR}/program-cache CLATTN_TUNING_DIR=${PROJECT_BINARY_DIR}/no-tuning)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 1800)
endfunction()

# One process an engine and shape, since each compiles the same kernels for all of these.
set(engine_groups attention layer kv_cache places paged_cache q8_cache gradients limits queues threads blocks quantised_model block_parts model sequences model_loading stored)
clattn_test(fused "" clattn-tests ${engine_groups} position elementwise graph_parts mixtures tensor)
clattn_test(fused-gpu CLATTN_KERNEL_SHAPE=gpu clattn-tests ${engine_groups} position elementwise graph_parts mixtures tensor)
clattn_test(clblast CLATTN_TEST_ENGINE=clblast clattn-tests ${engine_groups} clblast)
clattn_test(clblast-stock "CLATTN_TEST_ENGINE=clblast;CLATTN_TEST_STOCK_CLBLAST=1" clattn-tests clblast)
clattn_test(faults-clblast CLATTN_TEST_ENGINE=clblast clattn-faults calls shards)
set_tests_properties(faults-clblast PROPERTIES DEPENDS clblast)
set_tests_properties(clblast-stock PROPERTIES LABELS "thorough;exhaustive")
# ctest lists these as not run, rather than as passed, if the device has no buffer of 4 GiB.
function(clattn_far_indices_test name environment)
  clattn_test(${name} "${environment}" clattn-tests far_indices)
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "largest buffer")
endfunction()
clattn_far_indices_test(far-indices "")
clattn_far_indices_test(far-indices-gpu CLATTN_KERNEL_SHAPE=gpu)
clattn_far_indices_test(far-indices-clblast CLATTN_TEST_ENGINE=clblast)
clattn_test(tiles "" clattn-tests tiles bf16_dot)
clattn_test(matrix "" clattn-tests matrix)
clattn_test(integer-dots "" clattn-tests integer_dots emulated_dots outliers)
# With more threads than cores, a chain's work-items leave before its last link.
clattn_test(crowded "POCL_MAX_PTHREAD_COUNT=64;POCL_CPU_MAX_CU_COUNT=64" clattn-tests quantised_model)
clattn_test(api "" clattn-tests api reference)
clattn_test(storage "" clattn-tests program_cache tuning files checkpoint loading)
clattn_test(faults "" clattn-faults calls shards surroundings files strict trust devices)
clattn_test(faults-gpu CLATTN_KERNEL_SHAPE=gpu clattn-faults calls shards strict drivers)
# These force other kernels than the device would choose, and spend minutes compiling them.
set(thorough fused-gpu far-indices-gpu faults-gpu tiles matrix integer-dots)
set_tests_properties(${thorough} PROPERTIES LABELS thorough)
set_property(TEST faults-gpu tiles APPEND PROPERTY LABELS exhaustive)
# PoCL compiles them a fifth sooner if it does not vectorise across work-items.
set_property(TEST ${thorough} APPEND PROPERTY ENVIRONMENT POCL_WORK_GROUP_METHOD=loops)
clattn_test(command "" ${CMAKE_CURRENT_SOURCE_DIR}/command.sh $<TARGET_FILE:clattn_command>)
clattn_test(demo "" clattn_command demo)

add_test(NAME locale COMMAND localedef -i de_DE -f UTF-8 ${locales}/de_DE.UTF-8)
set_tests_properties(locale PROPERTIES FIXTURES_SETUP locale)
set_tests_properties(api PROPERTIES FIXTURES_REQUIRED locale)

foreach(example first first-cpp17 first-cpp20)
  clattn_test(example-${example} "" ${example})
  set_tests_properties(example-${example} PROPERTIES PASS_REGULAR_EXPRESSION "^2.34 3.34")
endforeach()
clattn_test(example-reverse "" reverse)
clattn_test(benchmark "" clattn-bench --only tiny --engine fused --seconds 0.01 --kernels --json)
set_tests_properties(benchmark PROPERTIES PASS_REGULAR_EXPRESSION "\"launches\": 2")

# A vendor's row of defaults is text, which a slip would silently void.
function(clattn_defaults_test vendor extensions expected)
  clattn_test(defaults-${vendor} "" clattn-list-kernels ${vendor} ${extensions} 32768 f32)
  set_tests_properties(defaults-${vendor} PROPERTIES PASS_REGULAR_EXPRESSION ${expected})
endfunction()
clattn_defaults_test(NVIDIA cl_nv_compiler_options "prefill_ptx.*decode_ptx")
clattn_defaults_test(Intel cl_intel_subgroups "prefill, D 64\tprefill_gpu\t.*decode_intel")
clattn_defaults_test(Mali none "prefill_small_gpu.*linear_direct_gpu")
clattn_defaults_test(Adreno none "prefill_small_gpu.*linear_direct_gpu")
clattn_test(encoders "" clattn-encoders 64)
