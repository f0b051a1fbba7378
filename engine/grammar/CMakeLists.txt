include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

add_library(cria_grammar STATIC masks/xgrammar_internals.cpp)
cria_add_folder(cria_grammar . frame.cpp parse.cpp store.cpp verdicts.cpp)
cria_add_folder(cria_grammar syntax
  character_class.cpp gbnf.cpp json_spelling.cpp regex.cpp reply_rules.cpp)
cria_add_folder(cria_grammar schema
  document.cpp formats.cpp keywords.cpp pattern_search.cpp places.cpp values.cpp)
cria_add_folder(cria_grammar schema_rules alternatives.cpp arguments.cpp arrays.cpp conjunction.cpp
  negation.cpp numbers.cpp objects.cpp reader.cpp strings.cpp writer.cpp)
cria_add_folder(cria_grammar automata automata.cpp checks.cpp determinizer.cpp rules.cpp)
cria_add_folder(cria_grammar masks compiler.cpp matcher.cpp)
cria_add_folder(cria_grammar validation evaluation.cpp validator.cpp)
target_link_libraries(cria_grammar
  PUBLIC cria_base cria_tokenizer
  PRIVATE cria_xgrammar PkgConfig::Oniguruma PkgConfig::Utf8proc)
# Higher levels take much longer to build, and only matching runs for every token.
target_compile_options(cria_grammar PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_source_files_properties(masks/xgrammar_internals.cpp PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug,Sanitize>>:-O2>)
