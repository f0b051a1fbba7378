add_library(cria_headers INTERFACE)
target_include_directories(cria_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(cria_headers PROPERTIES EXPORT_NAME headers)
target_compile_features(cria_headers INTERFACE cxx_std_20)

# What the library and the CUDA module both need.
add_library(cria_common STATIC
  backend/capacity.cpp
  checkpoint/checkpoint.cpp
  checkpoint/generation_config.cpp
  checkpoint/model_config.cpp
  checkpoint/open_file.cpp
  checkpoint/rope_config.cpp
  checkpoint/safetensors.cpp
  checkpoint/tensor.cpp
  json_object.cpp
  model/rope.cpp)
target_link_libraries(cria_common PUBLIC cria_headers fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(cria_common PUBLIC CRIA_VERSION="${PROJECT_VERSION}")

add_subdirectory(decoding/grammar)

# The library's code with its internals visible, for the tests and the benchmark.
add_library(cria_core STATIC
  backend/cpu/cpu_backend.cpp
  backend/cpu/host_memory.cpp
  backend/cpu/operations.cpp
  backend/cpu/weights.cpp
  backend/modules.cpp
  backend/open_backend.cpp
  c_api.cpp
  channel.cpp
  chat.cpp
  decoding/beam_options.cpp
  decoding/beam_search.cpp
  decoding/choice_writer.cpp
  decoding/constraint.cpp
  decoding/draft_lengths.cpp
  decoding/explain.cpp
  decoding/job.cpp
  decoding/lookup_drafter.cpp
  decoding/model_drafter.cpp
  decoding/sampling_options.cpp
  decoding/stop_strings.cpp
  device_setup.cpp
  engine.cpp
  grammar_thread.cpp
  json_read.cpp
  json_write.cpp
  names.cpp
  runtime.cpp
  scheduler/batch.cpp
  scheduler/outcomes.cpp
  scheduler/page_pool.cpp
  scheduler/page_table.cpp
  scheduler/scheduler.cpp
  scheduler/speculation.cpp
  stream.cpp
  text.cpp)
target_link_libraries(cria_core PUBLIC
  cria_common cria_cpu_kernels cria_chat cria_grammar ${CMAKE_DL_LIBS})

add_library(cria SHARED $<TARGET_OBJECTS:cria_core>)
add_library(cria::cria ALIAS cria)
target_link_libraries(cria PUBLIC cria_headers PRIVATE cria_core)

if(CRIA_HAS_CUDA)
  # The parts that the tests and the benchmark use directly.
  add_library(cria_cuda_resources STATIC backend/cuda/resources.cpp backend/cuda/step_packer.cpp)
  target_link_libraries(cria_cuda_resources PUBLIC cria_cuda_kernels cria_headers)

  add_library(cria_cuda_blas STATIC backend/cuda/blas.cpp)
  target_link_libraries(cria_cuda_blas PUBLIC cria_cuda_resources CUDA::cublas)

  add_library(cria_cuda MODULE
    backend/cuda/cuda_backend.cpp
    backend/cuda/device_plan.cpp
    backend/cuda/module.cpp
    backend/cuda/operations.cpp
    backend/cuda/step_graphs.cpp
    backend/cuda/uploader.cpp
    backend/cuda/weights.cpp
    backend/cuda/workspace.cpp)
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
