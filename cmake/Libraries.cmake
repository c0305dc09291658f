# The libraries clattn and clattn-io, each shared and static from one set of objects.

find_package(Threads REQUIRED)
if(CLATTN_LOAD_OPENCL)
  if(CLATTN_CLBLAST)
    message(FATAL_ERROR "CLBlast links to OpenCL, so CLATTN_LOAD_OPENCL needs -DCLATTN_CLBLAST=OFF")
  endif()
  find_path(OpenCL_INCLUDE_DIR CL/cl.h REQUIRED)
endif()
if(CLATTN_COMMAND OR NOT CLATTN_LOAD_OPENCL)
  find_package(OpenCL REQUIRED)
endif()
find_path(CLATTN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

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
                          VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
    target_link_libraries(${target} PRIVATE ${ARGN})
  endforeach()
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

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/runtime/*.c src/ops/*.c src/layer/*.c src/model/*.c
     src/selftest/*.c src/tuner/*.c)
set(core_links Threads::Threads m)
set(unused_sources blas_absent opencl_loader files_windows)
if(CLATTN_CLBLAST)
  find_library(CLATTN_CLBLAST_LIBRARY clblast REQUIRED)
  find_path(CLATTN_CLBLAST_INCLUDE_DIR clblast_c.h REQUIRED)
  list(APPEND core_links ${CLATTN_CLBLAST_LIBRARY})
else()
  list(TRANSFORM unused_sources REPLACE blas_absent blas)
endif()
if(CLATTN_LOAD_OPENCL)
  list(REMOVE_ITEM unused_sources opencl_loader)
  list(APPEND core_links ${CMAKE_DL_LIBS})
endif()
if(WIN32)
  list(TRANSFORM unused_sources REPLACE windows posix)
endif()
list(JOIN unused_sources "|" unused_sources)
list(FILTER core_sources EXCLUDE REGEX "/(${unused_sources})\\.c$")

add_library(clattn_core_objects OBJECT ${core_sources} ${generated}/kernel_sources.c)
target_include_directories(clattn_core_objects PRIVATE include src kernels ${generated})
target_include_directories(clattn_core_objects SYSTEM PRIVATE ${OpenCL_INCLUDE_DIR}
                           ${CLATTN_XXHASH_INCLUDE_DIR} ${CLATTN_CLBLAST_INCLUDE_DIR})
target_compile_definitions(clattn_core_objects PRIVATE CLATTN_BUILDING_DLL
                           $<$<BOOL:${CLATTN_LOAD_OPENCL}>:CLATTN_LOAD_OPENCL>)
clattn_library(clattn clattn clattn_core_objects ${core_links})
foreach(target clattn_lib_clattn clattn_lib_clattn_static)
  if(CLATTN_LOAD_OPENCL)
    target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${OpenCL_INCLUDE_DIR}>)
  else()
    target_link_libraries(${target} PUBLIC OpenCL::OpenCL)
  endif()
endforeach()

# The float64 trials beyond the self-test's, for programs that link the static library.
if(CLATTN_COMMAND)
  file(GLOB trial_sources CONFIGURE_DEPENDS src/trials/*.c)
  add_library(clattn_trials STATIC ${trial_sources})
  target_include_directories(clattn_trials PUBLIC src)
  target_link_libraries(clattn_trials PUBLIC clattn::clattn_static)
endif()

if(CLATTN_IO)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
  pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
  file(GLOB io_sources CONFIGURE_DEPENDS src/io/*.c)
  add_library(clattn_io_objects OBJECT ${io_sources})
  target_include_directories(clattn_io_objects PRIVATE include src)
  target_link_libraries(clattn_io_objects PRIVATE PkgConfig::jansson PkgConfig::libzip clattn::clattn)
  clattn_library(io clattn-io clattn_io_objects ${jansson_LINK_LIBRARIES} ${libzip_LINK_LIBRARIES} m)
  target_link_libraries(clattn_lib_io PUBLIC clattn::clattn)
  target_link_libraries(clattn_lib_io_static PUBLIC clattn::clattn_static)
  # The shared core hides its error helpers, so the shared io library has its own copy.
  target_sources(clattn_lib_io PRIVATE src/runtime/error.c src/runtime/descriptor.c)
  target_include_directories(clattn_lib_io PRIVATE src)
  set_target_properties(clattn_lib_io PROPERTIES INSTALL_RPATH "$ORIGIN")
endif()
