cria_add_tests(cria-base-tests SOURCES json_test.cpp LIBRARIES cria_base)
