# Builds each kernel file into its own library, which gpucp loads with ctypes.
cmake_minimum_required(VERSION 3.20)
project(gpucp LANGUAGES CXX)

option(GPUCP_LANES "Build the lanes target for the tests instead of the host target" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_SHARED_MODULE_PREFIX "")
set(CMAKE_SHARED_MODULE_SUFFIX ".so")

set(KERNELS ${CMAKE_CURRENT_SOURCE_DIR}/kernels)
file(GLOB SOURCES CONFIGURE_DEPENDS ${KERNELS}/*.cu)
set_source_files_properties(${SOURCES} PROPERTIES LANGUAGE CXX)

function(add_kernels build target)
  foreach(source ${SOURCES})
    get_filename_component(name ${source} NAME_WE)
    add_library(${name}-${build} MODULE ${source})
    target_include_directories(${name}-${build} PRIVATE ${KERNELS})
    target_compile_options(${name}-${build} PRIVATE -Wall -include ${KERNELS}/targets/${target}.h ${ARGN})
    install(TARGETS ${name}-${build} DESTINATION _gpucp_kernels)
  endforeach()
endfunction()

if(GPUCP_LANES)
  set(SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(${SANITIZERS})
  # ASan does not know the fibers' stacks; UBSan still checks the bounds of local arrays.
  add_kernels(lanes lanes -O1 -g1 ${SANITIZERS} --param=asan-stack=0 -fcf-protection=none)
  return()
endif()

set(TUNING -O3 -fno-math-errno -fno-trapping-math)
add_kernels(baseline host ${TUNING})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 host ${TUNING} -mavx2 -mfma -mbmi -mbmi2 -mpopcnt)
endif()
add_library(probe MODULE ${KERNELS}/targets/probe.cpp)
install(TARGETS probe DESTINATION _gpucp_kernels)
# NVRTC compiles the sources on the user's GPU, and the launcher reads their signatures.
install(DIRECTORY ${KERNELS}/ DESTINATION _gpucp_kernels)
