enable_language(CXX)
pkg_check_modules(check REQUIRED IMPORTED_TARGET check)

# The shared library hides the reference, so the tests have their own copy.
file(GLOB reference_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/reference/*.c)
list(FILTER reference_sources EXCLUDE REGEX "/selftest.c$")
add_library(test_support STATIC support.c small_layer.c ${reference_sources})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC PkgConfig::check OpenCL::OpenCL Threads::Threads m)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
add_executable(clattn-tests main.c ${test_sources})
target_link_libraries(clattn-tests PRIVATE test_support clattn::io PkgConfig::libzip)

add_executable(clattn-faults faults/test_faults.c faults/shim.c)
target_link_libraries(clattn-faults PRIVATE test_support clattn::clattn_static)
target_compile_definitions(clattn-faults PRIVATE $<$<BOOL:${CLATTN_CLBLAST}>:HAVE_CLBLAST>)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS faults/shim.c)
file(STRINGS faults/shim.c wrapped REGEX "^WRAP")
list(TRANSFORM wrapped REPLACE "^WRAP(_[A-Z]+\\(|\\([^,]+, )([A-Za-z]+).*" "LINKER:--wrap=\\2")
target_link_options(clattn-faults PRIVATE ${wrapped})

add_executable(clattn-headers headers.cpp)
target_link_libraries(clattn-headers PRIVATE clattn::io)
target_compile_options(clattn-headers PRIVATE -Wpadded)

# The driver's own cache is shared by all tests; the user's folders are left alone.
set(CLATTN_TEST_DRIVER_CACHE ${PROJECT_BINARY_DIR}/driver-cache CACHE PATH "POCL_CACHE_DIR of the tests")
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
file(MAKE_DIRECTORY ${locales})
function(clattn_test name environment)
  add_test(NAME ${name} COMMAND ${ARGN})
  list(APPEND environment POCL_CACHE_DIR=${CLATTN_TEST_DRIVER_CACHE} LOCPATH=${locales}
       CLATTN_CACHE_DIR=${PROJECT_BINARY_DIR}/program-cache CLATTN_TUNING_DIR=${PROJECT_BINARY_DIR}/no-tuning)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 1200)
endfunction()

# One process an engine and shape, since each compiles the same kernels for all of these.
set(engine_groups attention layer kv_cache gradients limits queues threads)
foreach(shape cpu gpu)
  clattn_test(fused-${shape} CLATTN_KERNEL_SHAPE=${shape} clattn-tests ${engine_groups} position tensor)
endforeach()
if(CLATTN_CLBLAST)
  clattn_test(clblast CLATTN_TEST_ENGINE=clblast clattn-tests ${engine_groups} clblast)
  clattn_test(clblast-stock "CLATTN_TEST_ENGINE=clblast;CLATTN_TEST_STOCK_CLBLAST=1" clattn-tests clblast)
  clattn_test(faults-clblast CLATTN_TEST_ENGINE=clblast clattn-faults calls)
  set_tests_properties(faults-clblast PROPERTIES DEPENDS clblast)
endif()
clattn_test(tiles "" clattn-tests tiles)
clattn_test(api "" clattn-tests api reference)
clattn_test(storage "" clattn-tests program_cache tuning files checkpoint)
clattn_test(faults "" clattn-faults calls surroundings)
clattn_test(headers "" clattn-headers)
clattn_test(command "" ${CMAKE_CURRENT_SOURCE_DIR}/command.sh $<TARGET_FILE:clattn_command>)
clattn_test(demo "" clattn_command demo)

add_test(NAME locale COMMAND localedef -i de_DE -f UTF-8 ${locales}/de_DE.UTF-8)
set_tests_properties(locale PROPERTIES FIXTURES_SETUP locale)
set_tests_properties(api PROPERTIES FIXTURES_REQUIRED locale)
