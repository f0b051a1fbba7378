#pragma once

// The parts of a tokenizer.model that cria needs. The library does not install its protobuf header.

#include <string>
#include <string_view>
#include <vector>

namespace cria::tokenizer {

/// Points into the file's contents, which must outlive it.
struct SentencePieceFile {
  enum class Kind { normal = 1, unknown, control, user_defined, unused, byte };

  struct Piece {
    std::string_view text;  // valid UTF-8
    float score = 0;
    Kind kind = Kind::normal;
  };

  /// Throws LoadError.
  explicit SentencePieceFile(std::string_view contents);

  /// The same model, except that it puts no space before a text.
  [[nodiscard]] std::string without_dummy_prefix() const;

  std::string_view essentials;  // the contents up to the end of the normalizer's settings
  std::vector<Piece> pieces;    // by id
  std::string bos_piece = "<s>";
  std::string eos_piece = "</s>";
  bool is_bpe = false;
  bool byte_fallback = false;
  bool add_dummy_prefix = true;
  bool only_marks_spaces = true;  // whether normalizing does no more than turn spaces into ▁
};

}  // namespace cria::tokenizer
