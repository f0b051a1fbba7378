add_library(cria_tokenizer STATIC
  added_tokens.cpp
  bpe.cpp
  byte_level.cpp
  json_file.cpp
  json_tokenizer.cpp
  load.cpp
  loading.cpp
  marked_text.cpp
  nfc.cpp
  oniguruma.cpp
  pre_tokenizers.cpp
  read_pipeline.cpp
  read_vocabulary.cpp
  regex.cpp
  sentencepiece_tokenizer.cpp
  stream_decoder.cpp
  unicode.cpp)
target_link_libraries(cria_tokenizer PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json PkgConfig::Pcre2 PkgConfig::SentencePiece PkgConfig::Utf8proc)
