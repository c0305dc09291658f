function(add_benchmark name source)
  add_executable(${name} ${source} machine.c)
  target_link_libraries(${name} PRIVATE clattn_trials OpenCL::OpenCL PkgConfig::jansson m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

add_benchmark(clattn-bench benchmark.c)
add_benchmark(clattn-encoders encoders.c)
