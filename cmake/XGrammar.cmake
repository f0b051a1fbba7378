# XGrammar, unchanged, as the library cria_xgrammar. FETCHCONTENT_SOURCE_DIR_XGRAMMAR names an
# unpacked copy to use instead of the download. Before changing the version, read
# engine/grammar/masks/xgrammar_internals.cpp.

include(FetchContent)

# The folder has no CMakeLists.txt, which keeps XGrammar's own build out of ours.
FetchContent_Declare(xgrammar
  URL https://files.pythonhosted.org/packages/3a/2f/5bf8e8fa6619cff534932f79b0abc81a417d354bc5093252c1a6081d0a93/xgrammar-0.2.9.tar.gz
  URL_HASH SHA256=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90
  SOURCE_SUBDIR include)
FetchContent_MakeAvailable(xgrammar)

# Only what finds and matches masks. Its readers of schemas and grammars would add minutes.
set(xgrammar_sources compiled_grammar.cc earley_parser.cc fsm.cc grammar_builder.cc
  grammar_functor.cc testing.cc tokenizer_info.cc)
list(TRANSFORM xgrammar_sources PREPEND ${xgrammar_SOURCE_DIR}/cpp/)
add_library(cria_xgrammar STATIC ${xgrammar_sources})
cria_compile_together(cria_xgrammar)
target_include_directories(cria_xgrammar SYSTEM PUBLIC
  ${xgrammar_SOURCE_DIR}/cpp
  ${xgrammar_SOURCE_DIR}/include
  ${xgrammar_SOURCE_DIR}/3rdparty/dlpack/include
  ${xgrammar_SOURCE_DIR}/3rdparty/picojson)
target_compile_definitions(cria_xgrammar PUBLIC XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_LOG_CUSTOMIZE=1)
# Nearly all the time of matching goes to the parser, and most of the rest is never called.
target_compile_options(cria_xgrammar PRIVATE -w $<$<NOT:$<CONFIG:Debug>>:-O1>)
set_source_files_properties(${xgrammar_SOURCE_DIR}/cpp/earley_parser.cc PROPERTIES
  COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug,Sanitize>>:-O3>)
# The linker has to drop the unused functions, some of which refer to the sources that are left out.
# It would keep any that a program or library exports.
target_compile_options(cria_xgrammar PUBLIC -ffunction-sections -fdata-sections)
target_link_options(cria_xgrammar INTERFACE
  LINKER:--gc-sections LINKER:--exclude-libs=libcria_grammar.a:libcria_xgrammar.a)
