cria_add_tests(cria-tokenizer-tests
  SOURCES families_test.cpp fixtures.cpp gguf_test.cpp load_test.cpp property_test.cpp
    reference_test.cpp regex_test.cpp rendered_test.cpp
  LIBRARIES cria_tokenizer PkgConfig::Oniguruma Threads::Threads)

add_executable(cria-forked-oniguruma-test forked_oniguruma_test.cpp)
target_link_libraries(cria-forked-oniguruma-test PRIVATE cria_tokenizer)
add_test(NAME SplitPattern.RunsBesideAForkOfOniguruma COMMAND cria-forked-oniguruma-test)
