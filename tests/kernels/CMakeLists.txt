cria_add_tests(cria-kernel-tests
  SOURCES cpu_rig.cpp sampler_adjust_test.cpp sampler_search_test.cpp thread_pool_test.cpp
  HEAVY attention_plan_test.cpp attention_test.cpp cpu_matmul_test.cpp dtype_test.cpp matmul_test.cpp
        race_test.cpp sampler_cut_test.cpp sampler_draw_test.cpp
  LIBRARIES cria_cuda_tuning cria_test_support)
if(CRIA_HAS_CUDA)
  target_sources(cria-kernel-tests PRIVATE cuda_quantised_test.cpp cuda_rig.cpp)
  set_source_files_properties(cuda_quantised_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
  target_link_libraries(cria-kernel-tests PRIVATE cria_cuda_resources)
  target_link_options(cria-kernel-tests PRIVATE LINKER:--wrap=cudaLaunchKernelExC)
else()
  target_sources(cria-kernel-tests PRIVATE no_cuda_rig.cpp)
endif()
