cria_add_tests(cria-bench-tests SOURCES estimates_test.cpp LIBRARIES cria_rigs)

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
foreach(group Info Advice Perplexity)
  cria_add_command_test(Commands.${group} -m unittest test_measure.${group})
endforeach()
cria_add_command_test(Bundle -m unittest test_bundle)
cria_add_command_test(DevScripts -m unittest test_dev)
cria_add_command_test(Check.OnCpu -m unittest test_check.OnCpu)
if(CRIA_HAS_CUDA)
  foreach(group Counts Failures)
    cria_add_command_test(Simulated.${group}/cuda test_simulated.py ${group})
  endforeach()

  add_library(cria_wrong_kernel MODULE wrong_kernel.cpp)
  target_link_libraries(cria_wrong_kernel PRIVATE CUDA::cudart ${CMAKE_DL_LIBS})
  foreach(group OnGpu WrongKernels LaunchSettings)
    cria_add_command_test(Check.${group}/cuda test_check.py ${group})
    set_property(TEST Check.${group}/cuda APPEND PROPERTY ENVIRONMENT
      CRIA_WRONG_KERNEL_LIBRARY=$<TARGET_FILE:cria_wrong_kernel>)
  endforeach()
endif()
