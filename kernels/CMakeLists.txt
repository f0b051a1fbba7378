add_library(cria_attention_plan STATIC attention/pieces.cpp attention/tiles.cpp)

add_library(cria_cpu_kernels STATIC
  cpu/activation.cpp
  cpu/attention/attention.cpp
  cpu/attention/cache_write.cpp
  cpu/attention/rope.cpp
  cpu/instruction_set.cpp
  cpu/matmul/dense.cpp
  cpu/matmul/matmul.cpp
  cpu/matmul/matrix.cpp
  cpu/matmul/quantised.cpp
  cpu/norm.cpp
  cpu/quantise.cpp
  cpu/routing.cpp
  cpu/sampler/sampler.cpp
  cpu/sampler/adjust.cpp
  cpu/sampler/beams.cpp
  cpu/softmax.cpp
  cpu/thread_pool.cpp)
target_link_libraries(cria_cpu_kernels PUBLIC cria_attention_plan PkgConfig::Highway Threads::Threads)
# Left to itself the compiler fuses a multiply and an add in some tile shapes and not in others.
target_compile_options(cria_cpu_kernels PRIVATE -ffp-contract=off)
# Register tiles are arrays of vectors, which scalable instruction sets cannot have; NEON serves.
set(left_out "HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSSE3")
# Under the sanitizers each takes a minute to compile, so only this machine's widest and the
# portable one are kept.
if(CMAKE_BUILD_TYPE STREQUAL Sanitize)
  file(STRINGS /proc/cpuinfo has_avx512 REGEX avx512f)
  if(has_avx512)
    string(APPEND left_out "|HWY_SSE4|HWY_AVX2")
  else()
    string(APPEND left_out "|HWY_SSE4|HWY_AVX3|HWY_AVX3_DL")
  endif()
endif()
target_compile_definitions(cria_cpu_kernels PUBLIC "HWY_DISABLED_TARGETS=(${left_out})")
# See cpu/instruction_set.cpp.
target_compile_definitions(cria_cpu_kernels PRIVATE GetChosenTarget=cria_chosen_target)

# The benchmark reads the settings' names even where it cannot try them.
add_library(cria_cuda_tuning STATIC cuda/tuning.cpp)
target_link_libraries(cria_cuda_tuning PRIVATE fmt::fmt)

if(CRIA_HAS_CUDA)
  add_library(cria_cuda_kernels STATIC cuda/quantised/pack.cpp cuda/sampler/sampler.cpp)
  cria_add_cuda_folder(cria_cuda_kernels cuda
    copy_weights.cu embed.cu gate.cu norm.cu pool.cu queue.cu soft_cap.cu)
  cria_add_cuda_folder(cria_cuda_kernels cuda/attention attention.cu copy_pages.cu heads.cu)
  cria_add_cuda_folder(cria_cuda_kernels cuda/experts places.cu route.cu)
  cria_add_cuda_folder(cria_cuda_kernels cuda/matmul epilogue.cu matmul.cu narrow.cu wide.cu)
  cria_add_cuda_folder(cria_cuda_kernels cuda/quantised expand.cu narrow.cu wide.cu)
  cria_add_cuda_folder(cria_cuda_kernels cuda/sampler beams.cu cut.cu draw.cu finish.cu scan.cu)
  target_link_libraries(cria_cuda_kernels
    PUBLIC CUDA::cudart cria_attention_plan cria_cuda_tuning cria_headers PRIVATE fmt::fmt)
  # With CRIA_WERROR, a kernel that spills registers or uses local memory fails the build.
  target_compile_options(cria_cuda_kernels PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>)

  add_library(cria_full_sort STATIC EXCLUDE_FROM_ALL cuda/sampler/full_sort.cu)
  target_link_libraries(cria_full_sort PUBLIC cria_cuda_kernels)
endif()
