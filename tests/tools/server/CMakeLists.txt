find_package(Python3 REQUIRED COMPONENTS Interpreter)

# cria_add_server_test(NAME MODULE PYTHON...)
function(cria_add_server_test name module)
  add_test(NAME Server.${name} COMMAND ${ARGN} -m unittest ${module}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Server.${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "CRIA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONPATH=..:../../../tools/server")
endfunction()

cria_add_server_test(OpenAI test_openai ${PROJECT_SOURCE_DIR}/tests/with_clients.sh)
cria_add_server_test(Ollama test_ollama ${PROJECT_SOURCE_DIR}/tests/with_clients.sh)
cria_add_server_test(Http test_http Python3::Interpreter -B)
cria_add_server_test(Callers test_callers Python3::Interpreter -B)
cria_add_server_test(Defaults test_defaults Python3::Interpreter -B)
cria_add_server_test(Load test_load Python3::Interpreter -B)

# cria_add_fault_test(NAME CLASS LIBRARY) runs a server with the library preloaded.
function(cria_add_fault_test name class library)
  cria_add_server_test(${name} test_faults.${class} Python3::Interpreter -B)
  set_property(TEST Server.${name} APPEND PROPERTY ENVIRONMENT CRIA_PRELOAD=${library})
  set_property(TEST Server.${name} PROPERTY SKIP_REGULAR_EXPRESSION "OK \\(skipped")
endfunction()

find_library(CRIA_FAKETIME libfaketimeMT.so.1 PATH_SUFFIXES faketime)
cria_add_fault_test(QuietClients QuietClients ${CRIA_FAKETIME})
if(NOT CRIA_FAKETIME)
  set_property(TEST Server.QuietClients PROPERTY DISABLED ON)
endif()

if(CRIA_HAS_CUDA)
  add_library(cria_lost_device MODULE lost_device.cpp)
  target_include_directories(cria_lost_device SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  cria_add_fault_test(LostDevice/cuda LostDevice $<TARGET_FILE:cria_lost_device>)
endif()
