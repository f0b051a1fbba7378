add_library(cria_chat STATIC
  jinja/call.cpp
  chat_template.cpp
  jinja/evaluator.cpp
  jinja/expression_parser.cpp
  jinja/filters.cpp
  jinja/functions.cpp
  jinja/lexer.cpp
  markers.cpp
  messages.cpp
  jinja/methods.cpp
  jinja/operators.cpp
  jinja/parser.cpp
  jinja/predicates.cpp
  jinja/printing.cpp
  jinja/read_json.cpp
  jinja/renderer.cpp
  jinja/sequence_filters.cpp
  jinja/strings.cpp
  jinja/subscripts.cpp
  jinja/value.cpp)
target_link_libraries(cria_chat
  PUBLIC cria_tokenizer fmt::fmt PRIVATE nlohmann_json::nlohmann_json PkgConfig::Utf8proc)
