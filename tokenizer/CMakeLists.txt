add_library(cria_tokenizer STATIC
  algorithms/added_tokens.cpp
  algorithms/bpe.cpp
  algorithms/byte_level.cpp
  readers/components.cpp
  readers/json_file.cpp
  readers/json_tree.cpp
  readers/load.cpp
  readers/loading.cpp
  algorithms/marked_text.cpp
  algorithms/nfc.cpp
  algorithms/normalizers.cpp
  algorithms/oniguruma.cpp
  algorithms/pipeline.cpp
  algorithms/pre_tokenizers.cpp
  readers/read_decoder.cpp
  readers/read_pipeline.cpp
  readers/read_sentencepiece.cpp
  readers/read_vocabulary.cpp
  algorithms/regex.cpp
  readers/sentencepiece_file.cpp
  algorithms/sentencepiece_model.cpp
  stream_decoder.cpp
  readers/tokenizer_config.cpp
  unicode.cpp)
target_link_libraries(cria_tokenizer PUBLIC cria_base PRIVATE
  fmt::fmt nlohmann_json::nlohmann_json PkgConfig::Pcre2 PkgConfig::SentencePiece PkgConfig::Utf8proc)
