# ONNX Runtime's plug-in. It has the core inside it, so that it loads from wherever it is copied.
#
#   provider/   what ONNX Runtime calls: the factory, a session's provider, and its choice of nodes
#   program/    a partition as a list of steps: reading nodes, fusing and running
#   operators/  the table of operators, and the steps that each becomes
#   weights/    constant matrices and tables on their way to the device
#   device/     the shared context, its buffers, and the memory that ONNX Runtime sees

find_path(CLATTN_ONNXRUNTIME_INCLUDE_DIR onnxruntime_ep_c_api.h HINTS ${PROJECT_BINARY_DIR}/onnxruntime-cpp/include
          PATH_SUFFIXES onnxruntime onnxruntime/core/session DOC "The folder with ONNX Runtime's C headers")
set(interface_version 0)
if(CLATTN_ONNXRUNTIME_INCLUDE_DIR)
  file(STRINGS ${CLATTN_ONNXRUNTIME_INCLUDE_DIR}/onnxruntime_c_api.h definition REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" interface_version "${definition}")
endif()
if(interface_version LESS 24)
  set(level FATAL_ERROR)
  if(CLATTN_ONNXRUNTIME STREQUAL AUTO)
    set(level STATUS)
  endif()
  message(${level} "libclattn-ort needs the headers of ONNX Runtime 1.24 or later; see docs/onnxruntime.md")
  return()
endif()

file(GLOB_RECURSE plugin_sources CONFIGURE_DEPENDS *.c)
clattn_plug_in(clattn_ort "CreateEpFactories;ReleaseEpFactory" ${plugin_sources})
set_target_properties(clattn_ort PROPERTIES OUTPUT_NAME clattn-ort LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_include_directories(clattn_ort SYSTEM PRIVATE ${CLATTN_ONNXRUNTIME_INCLUDE_DIR})
if(SKBUILD)
  install(TARGETS clattn_ort LIBRARY DESTINATION clattn)
else()
  install(TARGETS clattn_ort LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
