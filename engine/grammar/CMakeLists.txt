include(${PROJECT_SOURCE_DIR}/cmake/XGrammar.cmake)

add_library(cria_grammar STATIC parse.cpp masks/xgrammar_internals.cpp)
cria_add_folder(cria_grammar syntax character_class.cpp gbnf.cpp json_spelling.cpp regex.cpp)
cria_add_folder(cria_grammar schema
  document.cpp formats.cpp keywords.cpp numbers.cpp reader.cpp strings.cpp values.cpp)
cria_add_folder(cria_grammar automata automata.cpp checks.cpp determinizer.cpp rules.cpp)
cria_add_folder(cria_grammar masks compiler.cpp matcher.cpp)
cria_add_folder(cria_grammar validation pattern_search.cpp validator.cpp valijson_input.cpp)
target_link_libraries(cria_grammar
  PUBLIC cria_base cria_tokenizer
  PRIVATE cria_xgrammar PkgConfig::Oniguruma PkgConfig::Utf8proc)
target_include_directories(cria_grammar SYSTEM PRIVATE ${CRIA_VALIJSON_INCLUDE})
# Otherwise valijson aborts on a schema that it cannot read.
target_compile_definitions(cria_grammar PRIVATE VALIJSON_USE_EXCEPTIONS=1)
# Higher levels take much longer to build, and only matching runs for every token.
target_compile_options(cria_grammar PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_source_files_properties(masks/xgrammar_internals.cpp PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug,Sanitize>>:-O2>)
