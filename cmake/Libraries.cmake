# The libraries clattn and clattn-io, each shared and static from one set of objects.

find_package(Threads REQUIRED)
find_path(OpenCL_INCLUDE_DIR NAMES CL/cl.h OpenCL/cl.h REQUIRED) # its library is opened at run time
find_path(CLATTN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# Lists the files that match the patterns, without those of the other kind of system.
function(clattn_sources result)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${ARGN})
  if(WIN32)
    list(FILTER found EXCLUDE REGEX "/posix\\.c$")
  else()
    list(FILTER found EXCLUDE REGEX "/windows\\.c$")
  endif()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

# Defines clattn::NAME and clattn::NAME_static as the files libFILE.
function(clattn_library name file objects)
  foreach(kind SHARED STATIC)
    set(exported ${name})
    if(kind STREQUAL STATIC)
      set(exported ${name}_static)
    endif()
    set(target clattn_lib_${exported})
    add_library(${target} ${kind} $<TARGET_OBJECTS:${objects}>)
    add_library(clattn::${exported} ALIAS ${target})
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} EXPORT_NAME ${exported}
                          VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
    if(MSVC AND kind STREQUAL STATIC) # the import library has the plain name
      set_property(TARGET ${target} PROPERTY OUTPUT_NAME ${file}-static)
    endif()
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${target} PRIVATE ${ARGN})
  endforeach()
endfunction()

# Makes a plug-in of the sources. It shows only its `exports`, so that its core cannot stand in for
# an application's. It is never unloaded, since drivers do not survive that.
function(clattn_plug_in target exports)
  if(APPLE) # Zig's linker makes no bundles
    add_library(${target} SHARED ${ARGN})
  else()
    add_library(${target} MODULE ${ARGN})
  endif()
  target_include_directories(${target} PRIVATE . ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${target} PRIVATE CLATTN_BUILDING_DLL)
  target_link_libraries(${target} PRIVATE clattn::clattn_static)
  if(UNIX AND NOT APPLE)
    file(CONFIGURE OUTPUT exports.map CONTENT "{ global: ${exports}; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map LINKER:-z,nodelete)
  endif()
endfunction()

set(generated ${PROJECT_BINARY_DIR}/generated)
file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS kernels/*)
add_custom_command(
  OUTPUT ${generated}/kernel_sources.c
  BYPRODUCTS ${generated}/kernel_sources.h
  COMMAND ${CMAKE_COMMAND} -DKERNELS=${PROJECT_SOURCE_DIR}/kernels -DOUTPUT=${generated}
          -P ${CMAKE_CURRENT_LIST_DIR}/EmbedKernels.cmake
  DEPENDS ${kernel_files} ${CMAKE_CURRENT_LIST_DIR}/EmbedKernels.cmake
  COMMENT "Embedding kernels" VERBATIM)

clattn_sources(core_sources src/runtime/*.c src/ops/*.c src/layer/*.c src/model/*.c src/known_answers/*.c
               src/selftest/*.c src/tuner/*.c)
if(NOT WIN32)
  set(system_links Threads::Threads ${CMAKE_DL_LIBS} m)
endif()

add_library(clattn_core_objects OBJECT ${core_sources} ${generated}/kernel_sources.c)
target_include_directories(clattn_core_objects PRIVATE include src kernels ${generated})
target_include_directories(clattn_core_objects SYSTEM PRIVATE ${OpenCL_INCLUDE_DIR} ${CLATTN_XXHASH_INCLUDE_DIR})
target_compile_definitions(clattn_core_objects PRIVATE CLATTN_BUILDING_DLL)
clattn_library(clattn clattn clattn_core_objects ${system_links})
foreach(target clattn_lib_clattn clattn_lib_clattn_static)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${OpenCL_INCLUDE_DIR}>)
endforeach()

# The float64 trials beyond the self-test's, for programs that link the static library.
if(CLATTN_COMMAND)
  file(GLOB trial_sources CONFIGURE_DEPENDS src/trials/*.c)
  add_library(clattn_trials STATIC ${trial_sources})
  target_include_directories(clattn_trials PUBLIC src)
  target_link_libraries(clattn_trials PUBLIC clattn::clattn_static)
endif()

if(CLATTN_IO)
  find_library(CLATTN_JSON_C_LIBRARY json-c REQUIRED)
  find_path(CLATTN_JSON_C_INCLUDE_DIR json-c/json.h REQUIRED)
  set(io_links ${CLATTN_JSON_C_LIBRARY})
  set(unused_sources npz_absent)
  if(CLATTN_NPZ)
    find_package(PkgConfig REQUIRED)
    pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
    list(APPEND io_links ${libzip_LINK_LIBRARIES})
  else()
    set(unused_sources npz)
  endif()
  file(GLOB_RECURSE io_sources CONFIGURE_DEPENDS src/io/*.c)
  list(FILTER io_sources EXCLUDE REGEX "/(${unused_sources})\\.c$")
  add_library(clattn_io_objects OBJECT ${io_sources})
  target_include_directories(clattn_io_objects PRIVATE include src)
  target_include_directories(clattn_io_objects SYSTEM PRIVATE ${CLATTN_JSON_C_INCLUDE_DIR} ${libzip_INCLUDE_DIRS})
  target_compile_definitions(clattn_io_objects PRIVATE CLATTN_BUILDING_DLL)
  target_link_libraries(clattn_io_objects PRIVATE clattn::clattn)
  if(CLATTN_BUNDLED) # Install.cmake says where a package has them.
    list(TRANSFORM io_links REPLACE "^/.*/(.+)$" "$<BUILD_INTERFACE:\\0>$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/clattn/\\1>")
  endif()
  clattn_library(io clattn-io clattn_io_objects ${io_links} ${system_links})
  target_link_libraries(clattn_lib_io PUBLIC clattn::clattn)
  target_link_libraries(clattn_lib_io_static PUBLIC clattn::clattn_static)
  # The shared core hides its helpers for errors and files, so the shared io library has its own copy.
  set(helpers ${core_sources})
  list(FILTER helpers INCLUDE REGEX "/src/runtime/(.*/)?(error|descriptor|files/[a-z]+)\\.c$")
  target_sources(clattn_lib_io PRIVATE ${helpers})
  target_include_directories(clattn_lib_io PRIVATE src)
  set_target_properties(clattn_lib_io PROPERTIES INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
endif()
