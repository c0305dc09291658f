# The back end for ggml. It has the core inside it, so that it loads from wherever it is copied.
# It fits one build of ggml, so it is neither installed nor packaged.
#
#   backend/     what ggml calls: the registry, a device's properties, and the stream that computes
#   device/      a clattn context with its lock, its errors and its scratch memory
#   memory/      ggml's buffers, and its tensors as clattn's views and layers
#   graph/       a graph as a list of steps: reordering, fusing and running
#   operations/  the table of operations, and what each does

set(ggml ${CLATTN_GGML_SOURCE_DIR})
if(NOT EXISTS ${ggml}/src/ggml-backend-impl.h)
  message(FATAL_ERROR "CLATTN_GGML_SOURCE_DIR is ${ggml}, which has no src/ggml-backend-impl.h. "
                      "It must name the folder ggml in the sources of llama.cpp or whisper.cpp.")
endif()
file(STRINGS ${ggml}/CMakeLists.txt version_lines REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" ggml_version "${version_lines}")
list(GET ggml_version 0 ggml_major)
list(JOIN ggml_version "." ggml_version)
execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${ggml} OUTPUT_VARIABLE ggml_commit
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ggml}/CMakeLists.txt)

if(WIN32 OR APPLE)
  find_library(CLATTN_GGML_LIBRARY ggml-base REQUIRED DOC "The application's ggml-base, or its import library")
  set(ggml_base ${CLATTN_GGML_LIBRARY})
else()
  # An application may load ggml privately, so the back end must name ggml's library as needed. An empty
  # library of that name does it, and the application's own answers at run time.
  file(CONFIGURE OUTPUT empty.c CONTENT "typedef int nothing;\n")
  add_library(clattn_ggml_name SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  set_target_properties(clattn_ggml_name PROPERTIES OUTPUT_NAME ggml-base SOVERSION ${ggml_major})
  set(ggml_base clattn_ggml_name)
endif()

file(GLOB_RECURSE backend_sources CONFIGURE_DEPENDS *.c)
clattn_plug_in(clattn_ggml ggml_backend_init ${backend_sources})
set_target_properties(clattn_ggml PROPERTIES OUTPUT_NAME ggml-clattn LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      SKIP_BUILD_RPATH ON)
target_include_directories(clattn_ggml SYSTEM PRIVATE ${ggml}/include ${ggml}/src)
set_property(SOURCE backend/version.c PROPERTY COMPILE_DEFINITIONS
             BUILT_FOR_VERSION="${ggml_version}" BUILT_FOR_COMMIT="${ggml_commit}")
target_link_libraries(clattn_ggml PRIVATE $<$<PLATFORM_ID:Linux>:-Wl,--no-as-needed> ${ggml_base})
