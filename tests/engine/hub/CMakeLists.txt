cria_add_tests(cria-hub-tests
  SOURCES gguf_test.cpp mock_hub.cpp preview_test.cpp resolve_test.cpp transfer_test.cpp
  LIBRARIES cria::hub PkgConfig::Httplib Threads::Threads)
