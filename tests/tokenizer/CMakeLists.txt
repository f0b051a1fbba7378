cria_add_tests(cria-tokenizer-tests
  SOURCES fixtures.cpp load_test.cpp property_test.cpp reference_test.cpp regex_test.cpp
    rendered_test.cpp
  LIBRARIES cria_tokenizer Threads::Threads)
