add_library(cria_console STATIC console/console.cpp console/fetch.cpp)
cria_compile_together(cria_console)
target_link_libraries(cria_console PUBLIC cria::cria cria::hub cria_base CLI11::CLI11)

find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
# Not an archive, from which the linker could drop a route that nothing names.
add_library(cria_server OBJECT)
cria_add_folder(cria_server server
  block_writer.cpp caller.cpp capabilities.cpp decompress.cpp defaults.cpp dialect.cpp failure.cpp
  fields.cpp generation.cpp json_text.cpp local_call.cpp logprobs.cpp memory_budget.cpp metrics.cpp
  origins.cpp request_log.cpp route.cpp
  task.cpp task_size.cpp thinking.cpp transcript.cpp
  routes/anthropic_messages.cpp
  routes/anthropic_reply.cpp
  routes/embeddings.cpp
  routes/ollama.cpp
  routes/ollama_chat.cpp
  routes/ollama_context.cpp
  routes/ollama_generate.cpp
  routes/ollama_models.cpp
  routes/openai.cpp
  routes/openai_chat.cpp
  routes/openai_completions.cpp
  routes/openai_llama_cpp.cpp
  routes/openai_models.cpp
  routes/openai_reply.cpp
  routes/openai_vllm.cpp
  routes/probes.cpp
  routes/responses.cpp
  routes/responses_reply.cpp
  routes/text_offsets.cpp
  routes/tokenize.cpp)
# The one unit that includes Boost.Beast and Asio, which are slow to compile.
cria_add_folder(cria_server server/http connection.cpp listener.cpp serve.cpp service.cpp)
target_link_libraries(cria_server PUBLIC cria::cria
  PRIVATE cria_base cria_console OpenSSL::Crypto Threads::Threads ZLIB::ZLIB)
# Its time goes to system calls, so more would only slow the build.
target_compile_options(cria_server PRIVATE -O1)
# Under ThreadSanitizer, GCC warns of the fences in Asio. Mutexes order the same accesses.
target_compile_options(cria_server PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)

add_library(cria_flags OBJECT cli/arguments.cpp cli/flags/completion.cpp cli/flags/mistakes.cpp
  cli/flags/request_flags.cpp cli/flags/server_flags.cpp)
target_link_libraries(cria_flags PRIVATE cria_console)

add_executable(cria-cli
  cli/batch.cpp cli/chat.cpp cli/check.cpp cli/completion_scripts.cpp cli/explain.cpp
  cli/generate.cpp cli/info.cpp cli/input.cpp cli/main.cpp cli/models.cpp cli/perplexity.cpp
  cli/prompt_file.cpp cli/reply_printer.cpp cli/serve.cpp cli/signals.cpp cli/spelling.cpp
  cli/batch/defaults.cpp cli/batch/digest.cpp cli/batch/job.cpp cli/batch/load.cpp
  cli/batch/monitor.cpp cli/batch/openai_job.cpp cli/batch/output.cpp cli/batch/request_line.cpp
  cli/batch/saved_results.cpp
  cli/chat/conversation.cpp cli/chat/line_reader.cpp cli/chat/paste_handler.cpp
  cli/chat/slash_commands.cpp)
target_link_libraries(cria-cli PRIVATE
  cria::cria cria_base cria_check cria_console cria_flags cria_server PkgConfig::Editline)
set_target_properties(cria-cli PROPERTIES OUTPUT_NAME cria)

add_subdirectory(examples)
add_subdirectory(dev/tokenizers)

# The check and the benchmark reach below the public API, for random weights and for steps made by
# hand. This is what they share with each other and with the tests.
add_library(cria_rigs STATIC
  bench/ceilings.cpp bench/costs.cpp bench/cpu_ceilings.cpp bench/cpu_sampler_rig.cpp
  bench/cuda_rigs.cpp bench/estimates.cpp bench/model_shape.cpp bench/pairing.cpp
  bench/random_model.cpp bench/random_quantised.cpp bench/step_hashes.cpp bench/step_rig.cpp)
target_link_libraries(cria_rigs PUBLIC cria_core)

# A library of its own, so that the command still sees only the public API.
add_library(cria_check SHARED
  check/attention.cpp check/checks.cpp check/fitting.cpp check/frequencies.cpp check/host.cpp
  check/logits.cpp check/model.cpp check/offload.cpp check/pooling.cpp check/reference.cpp
  check/repeat.cpp check/run.cpp check/sampler.cpp check/speed.cpp check/split.cpp)
target_link_libraries(cria_check PUBLIC cria_headers PRIVATE cria_rigs)
target_compile_definitions(cria_check PRIVATE
  CRIA_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")
# It takes the engine's options by their layout, so it serves one release only.
set_target_properties(cria_check PROPERTIES VERSION ${PROJECT_VERSION})
# Its time goes to the kernels, so more would only slow the build.
target_compile_options(cria_check PRIVATE -O1)

add_executable(cria-bench
  bench/chosen_model.cpp bench/engine_load.cpp bench/hash.cpp bench/kernel_timing.cpp
  bench/main.cpp bench/sampler_timing.cpp bench/scheduler_timing.cpp bench/serving.cpp
  bench/sweep.cpp bench/strategies.cpp bench/throughput.cpp)
target_link_libraries(cria-bench PRIVATE cria_console cria_cuda_tuning cria_rigs)

# What links CUDA is in modules, so that both programs start without it.
set(shared_tools cria_check)
if(CRIA_HAS_CUDA)
  add_library(cria_cuda_ceilings MODULE bench/cuda_ceilings_module.cpp)
  target_link_libraries(cria_cuda_ceilings PRIVATE cria_common cria_cuda_blas)
  add_dependencies(cria_rigs cria_cuda_ceilings)

  add_library(cria_cuda_rigs MODULE bench/cuda_rigs_module.cpp bench/cuda_sampler_rig.cpp)
  target_link_libraries(cria_cuda_rigs PRIVATE cria_cuda_resources cria_full_sort cria_rigs)
  add_dependencies(cria-bench cria_cuda_rigs)
  cria_compile_together(cria_cuda_rigs)
  list(APPEND shared_tools cria_cuda_ceilings cria_cuda_rigs)
endif()
set(exports ${PROJECT_BINARY_DIR}/engine/exports.map)
foreach(target IN LISTS shared_tools)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports},--no-undefined)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endforeach()

cria_compile_together(cria-cli cria_flags cria_rigs cria_check cria-bench)
# Highway includes this file again for each instruction set.
set_source_files_properties(bench/cpu_ceilings.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Parsing flags is never slow, but optimising CLI11 is.
set_source_files_properties(bench/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_compile_options(cria_flags PRIVATE -O0)
# Its time goes to the library.
target_compile_options(cria-cli PRIVATE -O1)
