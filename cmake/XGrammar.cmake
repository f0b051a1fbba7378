# XGrammar's sources, as the target cria_xgrammar. FETCHCONTENT_SOURCE_DIR_XGRAMMAR names an
# unpacked copy to use instead. engine/grammar/matcher.cpp relies on this version's
# internals.

include(FetchContent)

# The folder has no CMakeLists.txt, which keeps XGrammar's own build out of ours.
FetchContent_Declare(xgrammar
  URL https://files.pythonhosted.org/packages/3a/2f/5bf8e8fa6619cff534932f79b0abc81a417d354bc5093252c1a6081d0a93/xgrammar-0.2.9.tar.gz
  URL_HASH SHA256=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90
  SOURCE_SUBDIR include)
FetchContent_MakeAvailable(xgrammar)

add_library(cria_xgrammar INTERFACE)
target_include_directories(cria_xgrammar SYSTEM INTERFACE
  ${xgrammar_SOURCE_DIR}/cpp
  ${xgrammar_SOURCE_DIR}/include
  ${xgrammar_SOURCE_DIR}/3rdparty/dlpack/include
  ${xgrammar_SOURCE_DIR}/3rdparty/picojson)
target_compile_definitions(cria_xgrammar INTERFACE
  XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_LOG_CUSTOMIZE=1)
# With Clang, the linker has to drop the functions that refer to sources that we leave out.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(cria_xgrammar INTERFACE -ffunction-sections -fdata-sections)
  target_link_options(cria_xgrammar INTERFACE LINKER:--gc-sections)
endif()

if(CRIA_INSTALL)
  install(FILES ${xgrammar_SOURCE_DIR}/LICENSE ${xgrammar_SOURCE_DIR}/NOTICE
          DESTINATION ${CMAKE_INSTALL_DOCDIR}/xgrammar COMPONENT core)
endif()
