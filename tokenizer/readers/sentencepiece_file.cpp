#include "tokenizer/readers/sentencepiece_file.h"

#include <bit>
#include <cmath>
#include <cstdint>

#include "engine/base/quote.h"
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
  if (piece.text.empty() || !is_utf8(piece.text) || std::isnan(piece.score)) throw_not_a_model();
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
  for (Fields field(message); field.next();) {
    if (field.number == model_type) {
      if (field.value < 1 || field.value > 4) {
        throw_unsupported("a model_type other than unigram, bpe, word and char");
      }
      spec.type = static_cast<SentencePieceType>(field.value);
    }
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
  for (Fields field(message); field.next();) {
    if (field.number == character_map) spec.character_map = field.bytes;
    if (field.number == add_dummy_prefix) spec.spaces.add_dummy_prefix = field.value != 0;
    if (field.number == remove_extra_spaces) spec.spaces.remove_extra = field.value != 0;
    if (field.number == escape_spaces) spec.spaces.escape = field.value != 0;
  }
}

/// As in sentencepiece, a piece that no text can give may share its name with one that it can.
void require_distinct_pieces(const std::vector<Piece>& pieces) {
  Vocabulary in_texts(pieces.size());
  Vocabulary reserved;
  for (const auto& [text, score, kind] : pieces) {
    const bool is_reserved =
        kind == PieceKind::unknown || kind == PieceKind::control || kind == PieceKind::byte;
    Vocabulary& seen = is_reserved ? reserved : in_texts;
    if (seen.contains(text)) throw_damaged("the piece " + quote(text) + " is given twice");
    seen.assign(text, 0);
  }
}

int32_t unknown_id(const std::vector<Piece>& pieces) {
  const Vocabulary unknown = pieces_of_kind(pieces, PieceKind::unknown);
  if (unknown.size() != 1) throw_damaged("a sentencepiece model must have one unknown piece");
  return unknown.begin()->id;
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
      require_distinct_pieces(spec.pieces);
      spec.unknown = unknown_id(spec.pieces);
      return spec;
    }
  }
  // Cut between two fields, a model still parses, as a different tokenizer.
  throw_not_a_model();
}

}  // namespace cria::tokenizer
