# The build type Sanitize. Optimising instrumented code takes longer than it saves in the tests, so
# this overrides each target's own level: only the loops that the tests spend their time in get any.

function(cria_optimise_only folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type MATCHES "INTERFACE|UTILITY")
      continue()
    endif()
    if(target IN_LIST ARGN)
      target_compile_options(${target} PRIVATE -O1)
    else()
      target_compile_options(${target} PRIVATE -O0)
    endif()
  endforeach()
  get_directory_property(subfolders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(subfolder IN LISTS subfolders)
    cria_optimise_only(${subfolder} ${ARGN})
  endforeach()
endfunction()

cria_optimise_only(${PROJECT_SOURCE_DIR} cria_cpu_kernels cria_test_support)

# AddressSanitizer still sees what XGrammar does with our memory.
target_compile_options(cria_xgrammar PRIVATE -fno-sanitize=undefined)
# Its tests are too slow to run here.
if(TARGET cria-bench)
  set_target_properties(cria-bench PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
