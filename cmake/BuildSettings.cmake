# Settings that every target below the top level inherits.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# Inside a project that names no build type, the kernels would otherwise be unoptimised.
add_compile_options($<$<CONFIG:>:-O3>)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Folders reuse private names, so they stay apart even in a project that joins its own sources.
set(CMAKE_UNITY_BUILD OFF)

# Compiles each target's sources as one unit, which takes a third of the time: most of it goes to
# other people's headers. A source with options of its own stays apart.
function(cria_compile_together)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# cria_add_folder(TARGET FOLDER SOURCE...) adds a folder's sources to a target, as one such unit.
function(cria_add_folder target folder)
  list(TRANSFORM ARGN PREPEND ${folder}/ OUTPUT_VARIABLE sources)
  target_sources(${target} PRIVATE ${sources})
  string(MAKE_C_IDENTIFIER ${folder} unit)
  set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${unit})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# The same for CUDA sources, which CMake joins by itself only from 3.31 on.
function(cria_add_cuda_folder target folder)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"${CMAKE_CURRENT_SOURCE_DIR}/${folder}/\\0\"\n"
       OUTPUT_VARIABLE includes)
  string(CONCAT includes ${includes})
  string(MAKE_C_IDENTIFIER ${folder} name)
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/Unity/${name}.cu)
  file(GENERATE OUTPUT ${unit} CONTENT ${includes})
  target_sources(${target} PRIVATE ${unit})
endfunction()

# One folder for programs and libraries: the CUDA module is looked for beside the code that loads it.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

# A host's copy of a library may be older than ours. Bound lazily, a function that it lacks would end
# the process when first called, instead of failing the load.
add_link_options(LINKER:-z,now)

# Internal headers are named from the repository root, public ones as "cria/...".
include_directories(${PROJECT_SOURCE_DIR})

# Designated initialisers leave fields at their defaults on purpose.
set(cria_warnings -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${cria_warnings};-Wpedantic>")
if(CRIA_WERROR)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Werror>")
endif()

# GCC 12 reports overlapping copies inside std::string that cannot happen (GCC bug 105329).
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12\\.")
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wno-restrict>")
endif()
