find_package(Python3 REQUIRED COMPONENTS Interpreter)

# cria_add_server_test(NAME MODULE PYTHON...)
function(cria_add_server_test name module)
  add_test(NAME Server.${name} COMMAND ${ARGN} -m unittest ${module}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Server.${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "CRIA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=../tools:../../tools/server")
endfunction()

cria_add_server_test(OpenAI test_openai ${PROJECT_SOURCE_DIR}/tests/with_clients.sh)
cria_add_server_test(Ollama test_ollama ${PROJECT_SOURCE_DIR}/tests/with_clients.sh)
cria_add_server_test(Http test_http Python3::Interpreter -B)
cria_add_server_test(Load test_load Python3::Interpreter -B)
