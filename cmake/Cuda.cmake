# Enables CUDA if it is wanted and possible, and sets CRIA_HAS_CUDA.

set(CRIA_HAS_CUDA OFF)
if(NOT CRIA_CUDA)
  return()
endif()

# nvidia-smi comes with the driver, so it answers even where there is no toolkit.
execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                OUTPUT_VARIABLE local_gpus ERROR_QUIET)
string(REGEX MATCHALL "[0-9]+\\.[0-9]" local_gpus "${local_gpus}")

# NVIDIA's installer leaves /usr/local/cuda/bin off PATH.
find_program(CRIA_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
             PATHS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES bin)
set(nvcc_version 0)
if(CRIA_NVCC)
  execute_process(COMMAND ${CRIA_NVCC} --version OUTPUT_VARIABLE nvcc_banner)
  if(nvcc_banner MATCHES "release ([0-9]+\\.[0-9]+)")
    set(nvcc_version ${CMAKE_MATCH_1})
  endif()
endif()

if(nvcc_version VERSION_LESS 12.4)
  set(advice "no CUDA compiler (nvcc) of version 12.4 or newer was found. Install the CUDA Toolkit \
from https://developer.nvidia.com/cuda-downloads and build again; if it is in an unusual place, \
set CUDACXX to its nvcc.")
  unset(CRIA_NVCC CACHE)
  if(NOT CRIA_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "CRIA_CUDA is ${CRIA_CUDA}, but ${advice}")
  elseif(local_gpus)
    message(WARNING "This machine has an NVIDIA GPU, but cria will run on the CPU only: ${advice}")
  else()
    message(STATUS "No CUDA compiler: building the CPU back end only")
  endif()
  return()
endif()

# A plain number embeds both machine code and PTX.
if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  list(TRANSFORM local_gpus REPLACE "\\." "")
  list(FILTER local_gpus INCLUDE REGEX "^([89].|...)$")
  if(NOT local_gpus)
    # sm_80's code runs on every 8.x card, and the driver compiles sm_90's PTX for any newer one.
    set(local_gpus 80 90)
  endif()
  # A card that is newer than the toolkit runs the PTX of the newest architecture below it.
  execute_process(COMMAND ${CRIA_NVCC} --list-gpu-code OUTPUT_VARIABLE known_gpus)
  string(REGEX MATCHALL "[0-9]+" known_gpus "${known_gpus}")
  list(SORT known_gpus COMPARE NATURAL)
  set(architectures)
  foreach(gpu IN LISTS local_gpus)
    foreach(known IN LISTS known_gpus)
      if(known LESS_EQUAL gpu)
        set(nearest ${known})
      endif()
    endforeach()
    list(APPEND architectures ${nearest})
  endforeach()
  list(REMOVE_DUPLICATES architectures)
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures, 80 or newer")
endif()

set(CMAKE_CUDA_COMPILER ${CRIA_NVCC})
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
find_package(CUDAToolkit 12.4 REQUIRED)
set(CRIA_HAS_CUDA ON)
message(STATUS "CUDA ${nvcc_version} for architectures ${CMAKE_CUDA_ARCHITECTURES}")

# CMake 3.25.1 does not know the flag for CUDA's C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA_STANDARD 20)

list(JOIN cria_warnings "," host_warnings)
set(cuda_flags -lineinfo --expt-relaxed-constexpr -Xcompiler=${host_warnings})
if(CRIA_WERROR)
  list(APPEND cuda_flags --Werror=all-warnings)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
