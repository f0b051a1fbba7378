cria_add_tests(cria-hub-tests
  SOURCES mock_hub.cpp resolve_test.cpp transfer_test.cpp
  LIBRARIES cria::hub PkgConfig::Httplib Threads::Threads)
