cria_add_tests(cria-engine-tests
  SOURCES backend/backend_test.cpp api/c_api_test.cpp cache/caching_test.cpp request/chat_test.cpp checkpoint/loading_test.cpp
          checkpoint/checkpoint_test.cpp runtime/generation_test.cpp request/options_test.cpp backend/parity_test.cpp
          runtime/runtime_test.cpp checkpoint/stated_test.cpp output/stop_filter_test.cpp decoding/strategies_test.cpp
          checkpoint/packed_test.cpp checkpoint/quantise_test.cpp
          checkpoint/gguf/running_test.cpp
  HEAVY scheduler/scheduler_test.cpp
  LIBRARIES cria_test_support cria::hub)
cria_add_tests(cria-gguf-tests SOURCES checkpoint/gguf/blocks_test.cpp checkpoint/gguf/source_test.cpp
               LIBRARIES cria_checkpoint)
if(CRIA_HAS_CUDA)
  target_sources(cria-engine-tests PRIVATE backend/cuda_quantised_test.cpp)
  set_source_files_properties(backend/cuda_quantised_test.cpp PROPERTIES COMPILE_OPTIONS -O1)
  # It defines CUDA functions of its own, which the back end's module then calls.
  cria_add_tests(cria-fault-tests SOURCES backend/cuda_fault_test.cpp backend/cuda_guest_test.cpp backend/cuda_spy.cpp
                 LIBRARIES cria_test_support CUDA::cudart)
  set_target_properties(cria-fault-tests PROPERTIES ENABLE_EXPORTS ON)
endif()
