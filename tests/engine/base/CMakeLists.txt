cria_add_tests(cria-base-tests
  SOURCES gguf_test.cpp host_limits_test.cpp json_test.cpp readable_test.cpp
  LIBRARIES cria_base)
