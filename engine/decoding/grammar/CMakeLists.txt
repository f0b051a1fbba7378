include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

add_library(cria_grammar STATIC
  automata.cpp
  determinizer.cpp
  gbnf.cpp
  json_scalars.cpp
  json_schema.cpp
  matcher.cpp
  parse.cpp
  regex.cpp
  rules.cpp
  schema.cpp
  schema_keywords.cpp)
target_link_libraries(cria_grammar
  PUBLIC cria_common cria_chat PRIVATE cria_xgrammar PkgConfig::Utf8proc)
# -O3 takes longer to build, and is no faster here.
target_compile_options(cria_grammar PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
