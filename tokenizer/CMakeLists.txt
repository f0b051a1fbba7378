add_library(cria_tokenizer STATIC)
cria_add_folder(cria_tokenizer . folder.cpp gguf.cpp stream_decoder.cpp unicode.cpp)
cria_add_folder(cria_tokenizer chat
  chat_template.cpp examples.cpp find_calls.cpp find_reasoning.cpp markers.cpp messages.cpp
  plain_tools.cpp tags.cpp tool_turns.cpp)
cria_add_folder(cria_tokenizer chat/jinja
  call.cpp evaluator.cpp expression_parser.cpp filters.cpp functions.cpp lexer.cpp methods.cpp
  operators.cpp parser.cpp predicates.cpp printing.cpp read_json.cpp renderer.cpp
  sequence_filters.cpp strings.cpp subscripts.cpp value.cpp)
cria_add_folder(cria_tokenizer readers
  components.cpp files.cpp gguf_added_tokens.cpp gguf_vocabulary.cpp named_splits.cpp
  read_decoder.cpp read_gguf.cpp read_pipeline.cpp read_sentencepiece.cpp read_tekken.cpp
  read_tokenizer.cpp read_vocab_and_merges.cpp read_vocabulary.cpp sentencepiece_file.cpp
  template_sources.cpp tokenizer_config.cpp)
cria_add_folder(cria_tokenizer algorithms
  added_tokens.cpp bpe.cpp byte_level.cpp character_map.cpp nfc.cpp normalizers.cpp oniguruma.cpp
  pieces.cpp pipeline.cpp pre_tokenizers.cpp regex.cpp scored_bpe.cpp sentencepiece_model.cpp
  traced_text.cpp unigram.cpp unit_model.cpp vocabulary.cpp)
target_link_libraries(cria_tokenizer PUBLIC cria_base PRIVATE
  PkgConfig::Oniguruma PkgConfig::Utf8proc ${CMAKE_DL_LIBS})
