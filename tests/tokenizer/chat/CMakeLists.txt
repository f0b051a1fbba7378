cria_add_tests(cria-chat-tests SOURCES checkpoint_test.cpp jinja_test.cpp messages_test.cpp
               LIBRARIES cria_core)
