cmake_minimum_required(VERSION 3.18)

file(STRINGS include/clattn/status.h version_lines REGEX "#define CLATTN_VERSION_")
string(REGEX MATCHALL " [0-9]+ " version "${version_lines}")
string(REPLACE " " "" version "${version}")
list(JOIN version "." version)
project(clattn VERSION ${version} LANGUAGES C
        DESCRIPTION "Transformer attention and positional encoding on any OpenCL device")

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" top_level)
option(CLATTN_CLBLAST "Build the CLBlast engine" ON)
option(CLATTN_LOAD_OPENCL "Open the OpenCL library at run time (needs CLATTN_CLBLAST=OFF)" OFF)
option(CLATTN_IO "Build clattn-io (needs Jansson and libzip)" ${top_level})
include(CMakeDependentOption)
cmake_dependent_option(CLATTN_COMMAND "Build the command, benchmarks and examples (needs Cairo)" ${top_level} CLATTN_IO OFF)
cmake_dependent_option(CLATTN_TESTS "Build the tests (needs Check)" ${top_level}
                       "CLATTN_COMMAND;NOT CLATTN_LOAD_OPENCL" OFF)
option(CLATTN_WERROR "Treat compiler warnings as errors" OFF)
if(top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_XOPEN_SOURCE=700 _FILE_OFFSET_BITS=64 CL_TARGET_OPENCL_VERSION=120)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  # Descriptors are meant to be initialised in part.
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wvla -Wformat=2
                      -Wno-missing-field-initializers $<$<BOOL:${CLATTN_WERROR}>:-Werror>
                      "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>"
                      $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
endif()

include(GNUInstallDirs)
include(cmake/Libraries.cmake)
if(CLATTN_COMMAND)
  file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
  pkg_check_modules(cairo REQUIRED IMPORTED_TARGET cairo)
  add_executable(clattn_command ${command_sources})
  set_target_properties(clattn_command PROPERTIES OUTPUT_NAME clattn)
  target_include_directories(clattn_command PRIVATE src)
  # Linked statically, so that it runs from wherever it is copied.
  target_link_libraries(clattn_command PRIVATE clattn::io_static clattn_trials PkgConfig::jansson PkgConfig::cairo)
  install(TARGETS clattn_command)
  install(FILES docs/clattn.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  add_subdirectory(bench)
  add_subdirectory(examples)
endif()
if(CLATTN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SKBUILD) # pip is building the Python package
  set_property(TARGET clattn_lib_clattn PROPERTY VERSION)
  set_property(TARGET clattn_lib_clattn PROPERTY SOVERSION)
  set_property(TARGET clattn_lib_clattn_static PROPERTY EXCLUDE_FROM_ALL ON)
  install(TARGETS clattn_lib_clattn LIBRARY DESTINATION clattn RUNTIME DESTINATION clattn)
else()
  include(cmake/Install.cmake)
endif()
