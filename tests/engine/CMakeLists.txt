cria_add_tests(cria-engine-tests
  SOURCES backend_test.cpp checkpoint_test.cpp generation_test.cpp options_test.cpp parity_test.cpp
          runtime_test.cpp scheduler_test.cpp stop_strings_test.cpp
  LIBRARIES cria_test_support cria::hub)
