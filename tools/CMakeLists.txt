add_library(cria_console STATIC cli/console.cpp)
target_link_libraries(cria_console PUBLIC cria::hub fmt::fmt CLI11::CLI11)

add_executable(cria-cli cli/arguments.cpp cli/batch.cpp cli/explain.cpp cli/generate.cpp cli/main.cpp)
target_link_libraries(cria-cli PRIVATE cria::cria cria_console nlohmann_json::nlohmann_json)
target_compile_definitions(cria-cli PRIVATE CRIA_VERSION="${PROJECT_VERSION}")
set_target_properties(cria-cli PROPERTIES OUTPUT_NAME cria)

add_executable(cria-hello examples/hello.cpp)
target_link_libraries(cria-hello PRIVATE cria::cria)

# The benchmark reaches below the public API, for random weights and for the sampler alone.
add_library(cria_sampler_rig STATIC bench/cpu_sampler_rig.cpp)
target_link_libraries(cria_sampler_rig PUBLIC cria_cpu_kernels PRIVATE fmt::fmt)
if(CRIA_HAS_CUDA)
  target_sources(cria_sampler_rig PRIVATE bench/cuda_sampler_rig.cpp)
  target_link_libraries(cria_sampler_rig PRIVATE cria_cuda_resources cria_full_sort)
else()
  target_sources(cria_sampler_rig PRIVATE bench/no_cuda_sampler_rig.cpp)
endif()

add_executable(cria-bench
  bench/main.cpp bench/random_model.cpp bench/sampler_timing.cpp bench/throughput.cpp)
target_link_libraries(cria-bench PRIVATE cria_core cria_console cria_sampler_rig)

# Parsing flags is never slow, but optimising CLI11 is.
set_source_files_properties(cli/arguments.cpp bench/main.cpp PROPERTIES COMPILE_OPTIONS -O0)
