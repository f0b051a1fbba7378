option(CRIA_FUZZ "Build the fuzz targets, with Clang's libFuzzer" OFF)

# cria_add_fuzzer(NAME LIBRARY...) builds NAME_fuzz.cpp into cria-fuzz-NAME. Without CRIA_FUZZ the
# source is not compiled, but its flags are still recorded for clang-tidy.
function(cria_add_fuzzer name)
  if(CRIA_FUZZ)
    add_executable(cria-fuzz-${name} ${name}_fuzz.cpp)
    # The coverage counters would otherwise keep XGrammar's unused functions, which cannot link.
    target_link_options(cria-fuzz-${name} PRIVATE -fsanitize=fuzzer LINKER:-z,start-stop-gc)
  else()
    add_library(cria-fuzz-${name} OBJECT EXCLUDE_FROM_ALL ${name}_fuzz.cpp)
  endif()
  target_link_libraries(cria-fuzz-${name} PRIVATE ${ARGN})
endfunction()

cria_add_fuzzer(grammar cria_grammar)
cria_add_fuzzer(jinja cria_tokenizer)
cria_add_fuzzer(safetensors cria_common)
cria_add_fuzzer(tokenizer cria_tokenizer)
