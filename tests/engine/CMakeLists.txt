cria_add_tests(cria-engine-tests
  SOURCES backend/backend_test.cpp api/c_api_test.cpp cache/caching_test.cpp request/chat_test.cpp checkpoint/loading_test.cpp
          checkpoint/checkpoint_test.cpp runtime/generation_test.cpp request/options_test.cpp backend/parity_test.cpp
          runtime/runtime_test.cpp checkpoint/stated_test.cpp output/stop_filter_test.cpp decoding/strategies_test.cpp
          checkpoint/packed_test.cpp checkpoint/quantise_test.cpp checkpoint/tolerated_test.cpp
          checkpoint/gguf/running_test.cpp checkpoint/families_test.cpp backend/offload_test.cpp
          backend/several_gpus_test.cpp model/split_test.cpp backend/rank_threads_test.cpp
          ${PROJECT_SOURCE_DIR}/engine/backend/cuda/group/rank_threads.cpp
          output/choice_text_test.cpp request/prompt_test.cpp api/guest_test.cpp runtime/limits_test.cpp
          decoding/continuations_test.cpp request/infill_test.cpp
          backend/pooling_test.cpp checkpoint/embedding_config_test.cpp
          request/embedding_request_test.cpp
          output/reply_test.cpp output/round_trip_test.cpp request/tools_test.cpp
          api/request_json_test.cpp api/wakeup_test.cpp request/long_chat_test.cpp
          runtime/combinations_test.cpp runtime/progress_test.cpp scheduler/priority_test.cpp scheduler/planning_test.cpp
          cache/page_pool_test.cpp cache/window_test.cpp decoding/model_drafter_test.cpp
  HEAVY scheduler/scheduler_test.cpp
  LIBRARIES cria_test_support cria::hub)
# So that the scheduler's test can keep a thread from starting.
target_link_options(cria-engine-tests PRIVATE LINKER:--wrap=pthread_create)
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
