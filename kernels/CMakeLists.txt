add_library(cria_cpu_kernels STATIC
  cpu/activation.cpp
  cpu/attention.cpp
  cpu/matmul.cpp
  cpu/norm.cpp
  cpu/rope.cpp
  cpu/sampler.cpp
  cpu/sampler_adjust.cpp
  cpu/sampler_beams.cpp
  cpu/softmax.cpp
  cpu/thread_pool.cpp)
target_link_libraries(cria_cpu_kernels PUBLIC PkgConfig::Highway Threads::Threads)
# Left to itself the compiler fuses a multiply and an add in some tile shapes and not in others.
target_compile_options(cria_cpu_kernels PRIVATE -ffp-contract=off)
# Register tiles are arrays of vectors, which scalable instruction sets cannot have; NEON serves.
target_compile_definitions(cria_cpu_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSSE3)")

# The benchmark reads the settings' names even where it cannot try them.
add_library(cria_cuda_tuning STATIC cuda/tuning.cpp)
target_link_libraries(cria_cuda_tuning PRIVATE fmt::fmt)

if(CRIA_HAS_CUDA)
  add_library(cria_cuda_kernels STATIC
    cuda/attention_decode.cu
    cuda/attention_plan.cpp
    cuda/attention_prefill.cu
    cuda/embed.cu
    cuda/epilogue.cu
    cuda/kv_cache.cu
    cuda/matmul.cu
    cuda/matmul_narrow.cu
    cuda/matmul_wide.cu
    cuda/norm.cu
    cuda/queue.cu
    cuda/sampler.cpp
    cuda/sampler_beams.cu
    cuda/sampler_cut.cu
    cuda/sampler_draw.cu
    cuda/sampler_finish.cu
    cuda/sampler_scan.cu)
  target_link_libraries(cria_cuda_kernels PUBLIC CUDA::cudart cria_cuda_tuning)
  # With CRIA_WERROR, a kernel that spills registers or uses local memory fails the build.
  target_compile_options(cria_cuda_kernels PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warn-on-local-memory-usage>)

  add_library(cria_full_sort STATIC EXCLUDE_FROM_ALL cuda/sampler_full_sort.cu)
  target_link_libraries(cria_full_sort PUBLIC cria_cuda_kernels)
endif()
