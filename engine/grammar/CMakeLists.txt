include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

add_library(cria_grammar STATIC
  automata.cpp
  character_class.cpp
  determinizer.cpp
  gbnf.cpp
  json_formats.cpp
  json_numbers.cpp
  json_schema.cpp
  json_spelling.cpp
  json_strings.cpp
  matcher.cpp
  parse.cpp
  pattern_search.cpp
  regex.cpp
  rules.cpp
  schema.cpp
  schema_keywords.cpp
  schema_values.cpp
  validator.cpp
  validator_input.cpp)
target_link_libraries(cria_grammar
  PUBLIC cria_base cria_tokenizer
  PRIVATE cria_xgrammar PkgConfig::Pcre2 PkgConfig::Utf8proc)
target_include_directories(cria_grammar SYSTEM PRIVATE ${CRIA_VALIJSON_INCLUDE})
# Otherwise it aborts on a schema that it cannot read.
target_compile_definitions(cria_grammar PRIVATE VALIJSON_USE_EXCEPTIONS=1)
# These set the least that builds quickly and runs fast. XGrammar does not link at -O0.
target_compile_options(cria_grammar PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_source_files_properties(matcher.cpp PROPERTIES COMPILE_OPTIONS $<IF:$<CONFIG:Debug>,-Og,-O2>)
