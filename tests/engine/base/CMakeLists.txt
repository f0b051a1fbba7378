cria_add_tests(cria-base-tests SOURCES gguf_test.cpp json_test.cpp LIBRARIES cria_base)
