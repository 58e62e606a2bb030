# Builds each kernel file into its own library, which gpucp loads with ctypes.
cmake_minimum_required(VERSION 3.20)
project(gpucp LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_SHARED_MODULE_PREFIX "")
set(CMAKE_SHARED_MODULE_SUFFIX ".so")

set(KERNELS ${CMAKE_CURRENT_SOURCE_DIR}/kernels)
file(GLOB SOURCES CONFIGURE_DEPENDS ${KERNELS}/*.cu)
set_source_files_properties(${SOURCES} PROPERTIES LANGUAGE CXX)

function(add_kernels build)
  foreach(source ${SOURCES})
    get_filename_component(name ${source} NAME_WE)
    add_library(${name}-${build} MODULE ${source})
    target_include_directories(${name}-${build} PRIVATE ${KERNELS})
    target_compile_options(${name}-${build} PRIVATE
      -Wall -fno-math-errno -fno-trapping-math -include ${KERNELS}/targets/host.h ${ARGN})
    install(TARGETS ${name}-${build} DESTINATION _gpucp_kernels)
  endforeach()
endfunction()

add_kernels(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
endif()
add_library(probe MODULE ${KERNELS}/targets/probe.cpp)
install(TARGETS probe DESTINATION _gpucp_kernels)
# NVRTC compiles the sources on the user's GPU, and the launcher reads their signatures.
install(DIRECTORY ${KERNELS}/ DESTINATION _gpucp_kernels PATTERN checks EXCLUDE)
