add_executable(cria-tokenizer-driver driver.cpp)
target_link_libraries(cria-tokenizer-driver PRIVATE cria::cria)
