include(GoogleTest)

# cria_add_tests(NAME SOURCES ... HEAVY ... LIBRARIES ...) builds one test program and registers its
# tests. HEAVY sources are those whose own loops take seconds.
function(cria_add_tests name)
  cmake_parse_arguments(arg "" "" "SOURCES;HEAVY;LIBRARIES" ${ARGN})
  add_executable(${name} ${arg_SOURCES} ${arg_HEAVY})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  target_compile_definitions(${name} PRIVATE CRIA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
  # Optimising assertions costs more build time than it saves in running them.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  set_source_files_properties(${arg_HEAVY} PROPERTIES COMPILE_OPTIONS -O1)
  cria_compile_together(${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

add_library(cria_test_support STATIC
  support/reference_model.cpp support/reference_sampler.cpp support/tiny_model.cpp)
target_link_libraries(cria_test_support PUBLIC cria_core cria_rigs)
if(CRIA_HAS_CUDA)
  add_dependencies(cria_test_support cria_cuda_rigs)
endif()
target_compile_options(cria_test_support PRIVATE -O1)
cria_compile_together(cria_test_support)

# A first run of ctest takes them in this order. The longest lead, so that none runs alone at the end.
add_subdirectory(tools/server)
add_subdirectory(tools)
add_subdirectory(engine/grammar)
add_subdirectory(engine)
add_subdirectory(kernels)
add_subdirectory(fuzz)
add_subdirectory(tokenizer)
add_subdirectory(engine/hub)
add_subdirectory(tokenizer/chat)
add_subdirectory(engine/base)
