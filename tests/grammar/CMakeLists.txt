cria_add_tests(cria-grammar-tests SOURCES grammar_test.cpp LIBRARIES cria_grammar)

add_test(NAME Constraints.Outputs
         COMMAND ${PROJECT_SOURCE_DIR}/tests/with_clients.sh -m unittest test_outputs
         WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(Constraints.Outputs PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
  "CRIA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/tools")
