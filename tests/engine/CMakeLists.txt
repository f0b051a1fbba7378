cria_add_tests(cria-engine-tests
  SOURCES backend_test.cpp c_api_test.cpp caching_test.cpp chat_test.cpp loading_test.cpp
          checkpoint_test.cpp generation_test.cpp options_test.cpp parity_test.cpp
          runtime_test.cpp stated_test.cpp stop_strings_test.cpp strategies_test.cpp
  HEAVY scheduler_test.cpp
  LIBRARIES cria_test_support cria::hub)
if(CRIA_HAS_CUDA)
  # It defines CUDA functions of its own, which the back end's module then calls.
  cria_add_tests(cria-fault-tests SOURCES cuda_fault_test.cpp cuda_guest_test.cpp cuda_spy.cpp
                 LIBRARIES cria_test_support CUDA::cudart)
  set_target_properties(cria-fault-tests PROPERTIES ENABLE_EXPORTS ON)
endif()
