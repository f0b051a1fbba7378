#include "tokenizer/readers/sentencepiece_file.h"

#include <bit>
#include <cstdint>

#include "engine/base/utf8.h"
#include "tokenizer/errors.h"

namespace cria::tokenizer {
namespace {

[[noreturn]] void throw_not_a_model() {
  throw_damaged("not a sentencepiece model, or a truncated or damaged one");
}

/// Walks the fields of one protobuf message.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  bool next() {
    if (rest_.empty()) return false;
    enum WireType { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };
    const uint64_t tag = take_varint();
    const uint64_t type = tag & 7;
    number = tag >> 3;
    value = 0;
    bytes = {};
    if (type == varint) {
      value = take_varint();
    } else if (type == sized) {
      bytes = take(take_varint());
    } else if (type == fixed32 || type == fixed64) {
      const std::string_view digits = take(type == fixed32 ? 4 : 8);
      for (size_t i = digits.size(); i-- > 0;)
        value = (value << 8) | static_cast<uint8_t>(digits[i]);
    } else {
      throw_not_a_model();
    }
    return true;
  }

  [[nodiscard]] size_t bytes_left() const { return rest_.size(); }

  uint64_t number = 0;
  uint64_t value = 0;
  std::string_view bytes;

 private:
  std::string_view take(uint64_t size) {
    if (size > rest_.size()) throw_not_a_model();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  uint64_t take_varint() {
    uint64_t result = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      result |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return result;
    }
    throw_not_a_model();
  }

  std::string_view rest_;
};

Piece read_piece(std::string_view message) {
  enum Number { text = 1, score = 2, kind = 3 };
  Piece piece;
  for (Fields field(message); field.next();) {
    if (field.number == text) piece.text = field.bytes;
    if (field.number == score)
      piece.score = std::bit_cast<float>(static_cast<uint32_t>(field.value));
    if (field.number == kind) {
      if (field.value < 1 || field.value > 6) throw_not_a_model();
      piece.kind = static_cast<PieceKind>(field.value);
    }
  }
  if (piece.text.empty()) throw_not_a_model();
  try {
    require_utf8(piece.text);
  } catch (const Error&) {
    throw_not_a_model();
  }
  return piece;
}

void read_trainer(std::string_view message, SentencePieceSpec& spec) {
  enum Number {
    model_type = 3,
    whitespace_as_suffix = 24,
    byte_fallback = 35,
    bos_piece = 46,
    eos_piece = 47
  };
  constexpr uint64_t kBpe = 2;
  for (Fields field(message); field.next();) {
    if (field.number == model_type) spec.is_bpe = field.value == kBpe;
    if (field.number == byte_fallback) spec.byte_fallback = field.value != 0;
    if (field.number == bos_piece) spec.bos_piece = field.bytes;
    if (field.number == eos_piece) spec.eos_piece = field.bytes;
    if (field.number == whitespace_as_suffix && field.value != 0) {
      throw_unsupported("treat_whitespace_as_suffix");
    }
  }
}

void read_normalizer(std::string_view message, SentencePieceSpec& spec) {
  enum Number {
    character_map = 2,
    add_dummy_prefix = 3,
    remove_extra_spaces = 4,
    escape_spaces = 5
  };
  bool maps = false;
  bool removes = true;
  bool escapes = true;
  for (Fields field(message); field.next();) {
    if (field.number == character_map) maps = !field.bytes.empty();
    if (field.number == add_dummy_prefix) spec.add_dummy_prefix = field.value != 0;
    if (field.number == remove_extra_spaces) removes = field.value != 0;
    if (field.number == escape_spaces) escapes = field.value != 0;
  }
  spec.only_marks_spaces = escapes && !maps && !removes;
}

}  // namespace

SentencePieceSpec parse_sentencepiece_file(std::string_view contents) {
  // The first entry of every tiktoken file: "!" in base64, and its rank.
  if (contents.starts_with("IQ== 0")) {
    throw Error(ErrorCode::unsupported,
                "this is tiktoken data, not a sentencepiece model; use the checkpoint's "
                "tokenizer.json");
  }
  enum Number { piece = 1, trainer = 2, normalizer = 3 };
  SentencePieceSpec spec;
  for (Fields field(contents); field.next();) {
    if (field.number == piece) spec.pieces.push_back(read_piece(field.bytes));
    if (field.number == trainer) read_trainer(field.bytes, spec);
    if (field.number == normalizer) {
      read_normalizer(field.bytes, spec);
      spec.serialized = contents.substr(0, contents.size() - field.bytes_left());
      return spec;
    }
  }
  // Cut between two fields, a model still parses, as a different tokenizer.
  throw_not_a_model();
}

}  // namespace cria::tokenizer
