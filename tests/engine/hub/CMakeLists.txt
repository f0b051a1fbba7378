cria_add_tests(cria-hub-tests
  SOURCES cached_models_test.cpp fallback_test.cpp gguf_test.cpp guest_test.cpp mock_hub.cpp
    preview_test.cpp resolve_test.cpp sharing_test.cpp transfer_test.cpp
  LIBRARIES cria::hub PkgConfig::Httplib Threads::Threads ${CMAKE_DL_LIBS})
