add_library(cria_headers INTERFACE)
target_include_directories(cria_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(cria_headers PROPERTIES EXPORT_NAME headers)
target_compile_features(cria_headers INTERFACE cxx_std_20)

# The floor that every other part may use.
add_library(cria_base STATIC base/boost_json.cpp)
cria_add_folder(cria_base base
  c_calls.cpp error_json.cpp
  cgroups.cpp gguf_header.cpp gguf_values.cpp host_limits.cpp json_document.cpp json_view.cpp
  json_writer.cpp open_file.cpp quote.cpp readable.cpp request_id.cpp saved_text.cpp
  utf8.cpp)
target_link_libraries(cria_base PUBLIC cria_headers Boost::headers fmt::fmt)
target_compile_definitions(cria_base PUBLIC CRIA_VERSION="${PROJECT_VERSION}")

# What the library and the CUDA module both need.
add_library(cria_common STATIC)
cria_add_folder(cria_common model model.cpp rope.cpp split.cpp submatrix.cpp tensor.cpp)
cria_add_folder(cria_common backend
  attention_layout.cpp cache_layout.cpp fit_capacity.cpp step_costs.cpp)
target_link_libraries(cria_common PUBLIC cria_base)

add_library(cria_checkpoint STATIC)
cria_add_folder(cria_checkpoint checkpoint
  checkpoint.cpp config_values.cpp folder_source.cpp generation_config.cpp rope_config.cpp
  safetensors.cpp sentence_transformer.cpp tensor_finder.cpp)
cria_add_folder(cria_checkpoint checkpoint/gguf
  blocks.cpp gguf_source.cpp settings.cpp stored_tensors.cpp tensor_names.cpp)
cria_add_folder(cria_checkpoint checkpoint/packed
  packed_matrix.cpp packed_modules.cpp packing_config.cpp)
cria_add_folder(cria_checkpoint checkpoint/quantise importance.cpp quantise_model.cpp)
target_link_libraries(cria_checkpoint PUBLIC cria_common cria_cpu_kernels cria_tokenizer)
add_subdirectory(checkpoint/families)

add_subdirectory(grammar)

# The library's code with its internals visible, for the tests and the benchmark.
add_library(cria_core STATIC)
cria_add_folder(cria_core api
  c_api.cpp c_tokenizer.cpp embedding.cpp engine.cpp estimate.cpp json_read.cpp
  json_read_chat.cpp json_write.cpp json_write_request.cpp names.cpp pending_results.cpp
  stream.cpp tokenizer.cpp wakeup.cpp)

cria_add_folder(cria_core runtime
  device_setup.cpp exit_hook.cpp grammar_queue.cpp memory_advice.cpp model_info.cpp
  opened_model.cpp request_queue.cpp runtime.cpp step_loop.cpp)
cria_add_folder(cria_core scheduler
  beam_sequence.cpp mask_writer.cpp pooled_sequence.cpp sampled_sequence.cpp scheduler.cpp
  scored_sequence.cpp sequence.cpp waiting_line.cpp warming_sequence.cpp)
cria_add_folder(cria_core decoding
  beam_search.cpp constraint.cpp draft_lengths.cpp lookup_drafter.cpp model_drafter.cpp
  parsed_output.cpp speculation.cpp)
cria_add_folder(cria_core output
  call_arguments.cpp call_reader.cpp channel.cpp choice_writer.cpp explain.cpp ready_streams.cpp
  reply_parser.cpp stop_filter.cpp)
cria_add_folder(cria_core cache page_pool.cpp page_table.cpp)

cria_add_folder(cria_core request
  beam_options.cpp chat.cpp continuations.cpp embedding_job.cpp infill.cpp job.cpp long_chat.cpp
  prompt.cpp reply.cpp sampling_options.cpp stop_strings.cpp text.cpp token_rules.cpp tools.cpp)

cria_add_folder(cria_core backend choose_dtype.cpp modules.cpp open_backend.cpp)
cria_add_folder(cria_core backend/cpu
  cpu_backend.cpp projection.cpp weights.cpp workspace.cpp
  blocks/attention.cpp blocks/embedding.cpp blocks/experts.cpp blocks/head.cpp
  blocks/layer_inputs.cpp blocks/mlp.cpp blocks/pooling.cpp)
target_link_libraries(cria_core PUBLIC
  cria_checkpoint cria_cpu_kernels cria_grammar ${CMAKE_DL_LIBS})

add_library(cria SHARED $<TARGET_OBJECTS:cria_core>)
add_library(cria::cria ALIAS cria)
target_link_libraries(cria PUBLIC cria_headers PRIVATE cria_core)

if(CRIA_HAS_CUDA)
  # The parts that the tests and the benchmark use directly.
  add_library(cria_cuda_resources STATIC backend/cuda/resources.cpp backend/cuda/step_packer.cpp)
  target_link_libraries(cria_cuda_resources PUBLIC cria_cuda_kernels cria_headers)

  add_library(cria_cuda_blas STATIC backend/cuda/blas.cpp)
  target_link_libraries(cria_cuda_blas PUBLIC cria_cuda_resources CUDA::cublas)

  add_library(cria_cuda MODULE)
  cria_add_folder(cria_cuda backend/cuda
    cuda_backend.cpp device_plan.cpp module.cpp offload.cpp projection.cpp start_gpu.cpp
    step_graphs.cpp sum_over_gpus.cpp
    uploader.cpp weights.cpp workspace.cpp blocks/attention.cpp blocks/embedding.cpp
    blocks/experts.cpp blocks/head.cpp blocks/layer_inputs.cpp blocks/mlp.cpp blocks/pooling.cpp
    group/group_backend.cpp group/group_plan.cpp group/nccl.cpp group/rank_threads.cpp)
  target_link_libraries(cria_cuda PRIVATE
    cria_common cria_cpu_kernels cria_cuda_blas ${CMAKE_DL_LIBS})
  target_link_options(cria_cuda PRIVATE LINKER:--no-undefined)

  add_library(cria_cuda_probe MODULE backend/cuda/probe_module.cpp)
  target_link_libraries(cria_cuda_probe PRIVATE cria_common CUDA::cudart)
  # Whatever links the library gets the modules built too.
  add_dependencies(cria_core cria_cuda cria_cuda_probe)
endif()

add_subdirectory(hub)

# Hidden visibility alone leaves the standard library's templates exported.
set(shared_targets cria cria_hub)
set_target_properties(${shared_targets} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
if(CRIA_HAS_CUDA)
  list(APPEND shared_targets cria_cuda cria_cuda_probe)
endif()
set(exports ${CMAKE_CURRENT_BINARY_DIR}/exports.map)
configure_file(${PROJECT_SOURCE_DIR}/cmake/exports.map.in ${exports} @ONLY)
foreach(target IN LISTS shared_targets)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endforeach()
