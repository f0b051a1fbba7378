option(CRIA_FUZZ "Link the fuzz targets with Clang's libFuzzer" OFF)

add_library(cria_fuzz_main INTERFACE)
target_compile_definitions(cria_fuzz_main INTERFACE
  CRIA_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
if(CRIA_FUZZ)
  # The coverage counters would otherwise keep XGrammar's unused functions, which cannot link.
  target_link_options(cria_fuzz_main INTERFACE -fsanitize=fuzzer LINKER:-z,start-stop-gc)
else()
  add_compile_options(-O0)
  add_library(cria_fuzz_replay STATIC replay.cpp)
  target_link_libraries(cria_fuzz_main INTERFACE cria_fuzz_replay)
endif()

# cria_add_fuzzer(NAME LIBRARY...) builds NAME_fuzz.cpp into cria-fuzz-NAME, and adds a test that
# runs it on its seeds.
function(cria_add_fuzzer name)
  add_executable(cria-fuzz-${name} ${name}_fuzz.cpp)
  target_link_libraries(cria-fuzz-${name} PRIVATE cria_fuzz_main ${ARGN})
  add_test(NAME FuzzSeeds.${name}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/replay.sh ${name} $<TARGET_FILE:cria-fuzz-${name}>)
endfunction()

cria_add_fuzzer(config cria_checkpoint)
cria_add_fuzzer(gguf cria_checkpoint)
cria_add_fuzzer(grammar cria_grammar)
cria_add_fuzzer(jinja cria_tokenizer)
cria_add_fuzzer(reply cria_core)
cria_add_fuzzer(request cria_core)
cria_add_fuzzer(safetensors cria_checkpoint)
cria_add_fuzzer(tokenizer cria_tokenizer)
