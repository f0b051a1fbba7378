add_library(cria_chat STATIC
  call.cpp
  chat_template.cpp
  evaluator.cpp
  expression_parser.cpp
  filters.cpp
  functions.cpp
  lexer.cpp
  markers.cpp
  messages.cpp
  methods.cpp
  operators.cpp
  parser.cpp
  predicates.cpp
  printing.cpp
  read_json.cpp
  renderer.cpp
  saved_text.cpp
  sequence_filters.cpp
  strings.cpp
  subscripts.cpp
  value.cpp)
target_link_libraries(cria_chat
  PUBLIC cria_tokenizer fmt::fmt PRIVATE nlohmann_json::nlohmann_json PkgConfig::Utf8proc)
