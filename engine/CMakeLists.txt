add_library(cria_headers INTERFACE)
target_include_directories(cria_headers INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/include)
target_compile_features(cria_headers INTERFACE cxx_std_20)

# What the library and the CUDA module both need.
add_library(cria_common STATIC
  backend/capacity.cpp
  checkpoint/checkpoint.cpp
  checkpoint/generation_config.cpp
  checkpoint/mapped_file.cpp
  checkpoint/model_config.cpp
  checkpoint/safetensors.cpp
  checkpoint/tensor.cpp
  json_object.cpp
  model/rope.cpp)
target_link_libraries(cria_common PUBLIC cria_headers fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(cria_common PUBLIC CRIA_VERSION="${PROJECT_VERSION}")

# The library's code with its internals visible, for the tests and the benchmark.
add_library(cria_core STATIC
  backend/cpu/cpu_backend.cpp
  backend/cpu/operations.cpp
  backend/open_backend.cpp
  channel.cpp
  decoding/choice_writer.cpp
  decoding/explain.cpp
  decoding/job.cpp
  decoding/sampling_options.cpp
  decoding/stop_strings.cpp
  engine.cpp
  json.cpp
  runtime.cpp
  scheduler/page_table.cpp
  scheduler/scheduler.cpp
  stream.cpp
  text.cpp)
target_link_libraries(cria_core PUBLIC cria_common cria_cpu_kernels cria_tokenizer ${CMAKE_DL_LIBS})

add_library(cria SHARED $<TARGET_OBJECTS:cria_core>)
add_library(cria::cria ALIAS cria)
target_link_libraries(cria PUBLIC cria_headers PRIVATE cria_core)
set_target_properties(cria PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

if(CRIA_HAS_CUDA)
  add_library(cria_cuda_resources STATIC backend/cuda/resources.cpp)
  target_link_libraries(cria_cuda_resources PUBLIC cria_cuda_kernels)

  add_library(cria_cuda MODULE
    backend/cuda/blas.cpp
    backend/cuda/cuda_backend.cpp
    backend/cuda/module.cpp
    backend/cuda/operations.cpp
    backend/cuda/step_packer.cpp
    backend/cuda/weights.cpp
    backend/cuda/workspace.cpp)
  target_link_libraries(cria_cuda PRIVATE
    cria_common cria_cuda_resources CUDA::cublas ${CMAKE_DL_LIBS})
  target_link_options(cria_cuda PRIVATE LINKER:--no-undefined)

  add_library(cria_cuda_probe MODULE backend/cuda/probe_module.cpp)
  target_link_libraries(cria_cuda_probe PRIVATE cria_common CUDA::cudart)
  # Whatever links the library gets the modules built too.
  add_dependencies(cria_core cria_cuda cria_cuda_probe)
endif()

add_subdirectory(hub)
