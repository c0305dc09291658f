# An application outside the checkout. It takes clattn from CLATTN_GIT if given, else as installed.
cmake_minimum_required(VERSION 3.18)
project(consumer C)

if(CLATTN_GIT)
  include(FetchContent)
  FetchContent_Declare(clattn GIT_REPOSITORY ${CLATTN_GIT} GIT_TAG ${CLATTN_GIT_TAG})
  FetchContent_MakeAvailable(clattn)
else()
  find_package(clattn 0.1 REQUIRED)
endif()

add_executable(consumer consumer.c)
target_link_libraries(consumer PRIVATE clattn::clattn)
add_executable(consumer_static consumer.c)
target_link_libraries(consumer_static PRIVATE clattn::clattn_static)
