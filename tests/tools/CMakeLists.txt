find_package(Python3 REQUIRED COMPONENTS Interpreter)

function(cria_add_command_test name)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT CRIA_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} SKIP_RETURN_CODE 77)
endfunction()

foreach(group Generate Batch OtherCommands Examples Bench)
  cria_add_command_test(Commands.${group} -m unittest test_cli.${group})
endforeach()
foreach(group Piped Terminal PromptFile)
  cria_add_command_test(Commands.${group} -m unittest test_chat.${group})
endforeach()
cria_add_command_test(Bundle -m unittest test_bundle)
if(CRIA_HAS_CUDA)
  foreach(group Counts Failures)
    cria_add_command_test(Simulated.${group}/cuda test_simulated.py ${group})
  endforeach()
endif()
