cria_add_tests(cria-grammar-tests SOURCES grammar_test.cpp schema_values_test.cpp store_test.cpp
  LIBRARIES cria_grammar)
add_executable(cria-schema-driver schema_driver.cpp)
target_link_libraries(cria-schema-driver PRIVATE cria_grammar)

foreach(group Corpus Endings Keywords Outputs)
  string(TOLOWER test_${group} module)
  add_test(NAME Constraints.${group}
           COMMAND ${PROJECT_SOURCE_DIR}/tests/with_clients.sh -m unittest ${module}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Constraints.${group} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "CRIA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools")
endforeach()
