add_library(cria_console STATIC cli/console.cpp)
target_link_libraries(cria_console PUBLIC cria::hub fmt::fmt CLI11::CLI11)

find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
add_library(cria_server STATIC
  server/caller.cpp server/connection.cpp server/defaults.cpp server/generation.cpp server/http.cpp
  server/json_text.cpp server/listener.cpp server/metrics.cpp server/ollama.cpp
  server/ollama_context.cpp server/openai_replies.cpp server/openai_requests.cpp server/origins.cpp
  server/service.cpp server/task.cpp)
target_link_libraries(cria_server PUBLIC cria::cria fmt::fmt
  PRIVATE cria_console nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::Httplib
  Threads::Threads)
target_compile_definitions(cria_server PRIVATE CRIA_VERSION="${PROJECT_VERSION}")
# Its time goes to system calls, so more would only slow the build.
target_compile_options(cria_server PRIVATE -O1)

add_executable(cria-cli cli/arguments.cpp cli/batch.cpp cli/batch_monitor.cpp
  cli/chat.cpp cli/explain.cpp cli/generate.cpp cli/line_reader.cpp cli/main.cpp
  cli/prompt_file.cpp cli/serve.cpp)
target_link_libraries(cria-cli PRIVATE
  cria::cria cria_chat cria_console cria_server nlohmann_json::nlohmann_json PkgConfig::Editline)
target_compile_definitions(cria-cli PRIVATE CRIA_VERSION="${PROJECT_VERSION}")
set_target_properties(cria-cli PROPERTIES OUTPUT_NAME cria)

foreach(example hello text_completion chat_completion streaming)
  add_executable(cria-example-${example} examples/${example}.cpp)
  target_link_libraries(cria-example-${example} PRIVATE cria::cria)
endforeach()

add_subdirectory(tokenizers)

# The benchmark reaches below the public API, for random weights and for the sampler alone.
add_library(cria_rigs STATIC bench/cpu_sampler_rig.cpp)
target_link_libraries(cria_rigs PUBLIC cria_cpu_kernels cria_headers PRIVATE fmt::fmt)
if(CRIA_HAS_CUDA)
  target_sources(cria_rigs PRIVATE bench/cuda_packing.cpp bench/cuda_sampler_rig.cpp)
  target_link_libraries(cria_rigs PRIVATE cria_cuda_resources cria_full_sort)
else()
  target_sources(cria_rigs PRIVATE bench/no_cuda.cpp)
endif()

add_executable(cria-bench
  bench/chosen_model.cpp bench/costs.cpp bench/cpu_ceilings.cpp bench/engine_load.cpp
  bench/kernel_timing.cpp bench/main.cpp bench/random_model.cpp bench/sampler_timing.cpp
  bench/scheduler_timing.cpp bench/serving.cpp bench/step_rig.cpp bench/sweep.cpp
  bench/strategies.cpp bench/throughput.cpp)
target_link_libraries(cria-bench PRIVATE cria_core cria_console cria_cuda_tuning cria_rigs)
if(CRIA_HAS_CUDA)
  target_sources(cria-bench PRIVATE bench/cuda_ceilings.cpp)
  target_link_libraries(cria-bench PRIVATE cria_cuda_blas)
endif()

cria_compile_together(cria_server cria-cli cria-bench)
# Highway includes this file again for each instruction set.
set_source_files_properties(bench/cpu_ceilings.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Parsing flags is never slow, but optimising CLI11 is.
set_source_files_properties(cli/arguments.cpp bench/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
