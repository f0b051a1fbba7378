add_library(cria_tokenizer STATIC
  added_tokens.cpp
  bpe.cpp
  byte_level.cpp
  components.cpp
  json_file.cpp
  json_tree.cpp
  load.cpp
  loading.cpp
  marked_text.cpp
  nfc.cpp
  normalizers.cpp
  oniguruma.cpp
  pipeline.cpp
  pre_tokenizers.cpp
  read_decoder.cpp
  read_pipeline.cpp
  read_sentencepiece.cpp
  read_vocabulary.cpp
  regex.cpp
  sentencepiece_file.cpp
  sentencepiece_model.cpp
  stream_decoder.cpp
  tokenizer_config.cpp
  unicode.cpp)
target_link_libraries(cria_tokenizer PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json PkgConfig::Pcre2 PkgConfig::SentencePiece PkgConfig::Utf8proc)
