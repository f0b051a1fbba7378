#include "tokenizer/sentencepiece_tokenizer.h"

#include <sentencepiece_processor.h>

#include "tokenizer/loading.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

constexpr std::string_view kSpaceMark = "\u2581";

// A model is a series of protobuf fields: pieces, the trainer's settings, then the normalizer's.
// Cut between two fields it still parses, as a different tokenizer, so look for the last of these.
bool reaches_normalizer_spec(std::string_view model) {
  constexpr char kPieceTag = 0x0A, kTrainerTag = 0x12, kNormalizerTag = 0x1A;
  size_t offset = 0;
  while (offset < model.size() && (model[offset] == kPieceTag || model[offset] == kTrainerTag)) {
    ++offset;
    size_t length = 0;
    for (int shift = 0; shift < 32 && offset < model.size(); shift += 7) {
      const auto byte = static_cast<unsigned char>(model[offset++]);
      length |= static_cast<size_t>(byte & 0x7F) << shift;
      if (byte < 0x80) break;
    }
    offset += length;
  }
  return offset < model.size() && model[offset] == kNormalizerTag;
}

std::string with_spaces(std::string piece) {
  for (size_t at = 0; (at = piece.find(kSpaceMark, at)) != std::string::npos;) {
    piece.replace(at, kSpaceMark.size(), " ");
  }
  return piece;
}

class SentencePieceTokenizer final : public Tokenizer {
 public:
  SentencePieceTokenizer(std::string_view model, PromptMarkers markers) : markers_(markers) {
    // The first entry of every tiktoken file: "!" in base64, and its rank.
    if (model.starts_with("IQ== 0")) {
      throw LoadError(LoadError::Kind::unsupported,
                      "this is tiktoken data, not a sentencepiece model; use the checkpoint's "
                      "tokenizer.json");
    }
    if (!reaches_normalizer_spec(model) || !processor_.LoadFromSerializedProto(model).ok()) {
      throw_damaged("not a sentencepiece model, or a truncated or damaged one");
    }

    bytes_.reserve(processor_.GetPieceSize());
    for (int id = 0; id < processor_.GetPieceSize(); ++id) bytes_.push_back(piece_bytes(id));

    // The library does not install the header for a model's settings, so see what it does.
    std::vector<std::string> pieces;
    if (!processor_.Encode("a", &pieces).ok() || pieces.empty()) {
      throw_damaged("the model cannot encode text");
    }
    if (pieces.back().ends_with(kSpaceMark)) throw_unsupported("treat_whitespace_as_suffix");
    adds_leading_space_ = pieces.front().starts_with(kSpaceMark);
  }

  [[nodiscard]] std::vector<int32_t> encode(std::string_view text,
                                            bool add_special_tokens) const override {
    require_utf8(text);
    std::vector<int32_t> ids;
    const auto status = processor_.Encode(text, &ids);
    if (!status.ok()) throw std::runtime_error("sentencepiece: " + status.ToString());
    if (add_special_tokens) {
      if (markers_.bos && processor_.bos_id() >= 0) ids.insert(ids.begin(), processor_.bos_id());
      if (markers_.eos && processor_.eos_id() >= 0) ids.push_back(processor_.eos_id());
    }
    return ids;
  }

  [[nodiscard]] int32_t size() const override { return static_cast<int32_t>(bytes_.size()); }
  [[nodiscard]] bool contains(int32_t id) const override { return id >= 0 && id < size(); }
  [[nodiscard]] bool is_special(int32_t id) const override {
    return contains(id) && (processor_.IsControl(id) || processor_.IsUnknown(id));
  }
  [[nodiscard]] std::string_view bytes(int32_t id) const override {
    return contains(id) ? bytes_[id] : std::string_view();
  }
  [[nodiscard]] bool adds_leading_space() const override { return adds_leading_space_; }
  [[nodiscard]] bool replaces_each_byte() const override { return true; }

 private:
  [[nodiscard]] std::string piece_bytes(int id) const {
    if (processor_.IsControl(id) || processor_.IsUnknown(id)) return {};
    const std::string& piece = processor_.IdToPiece(id);
    if (!processor_.IsByte(id)) return with_spaces(piece);
    // The library has checked that byte pieces are spelled <0xNN>.
    return {static_cast<char>(std::stoi(piece.substr(3, 2), nullptr, 16))};
  }

  sentencepiece::SentencePieceProcessor processor_;
  PromptMarkers markers_;
  std::vector<std::string> bytes_;
  bool adds_leading_space_ = false;
};

}  // namespace

std::unique_ptr<Tokenizer> load_sentencepiece(std::string_view model, PromptMarkers markers) {
  return std::make_unique<SentencePieceTokenizer>(model, markers);
}

}  // namespace cria::tokenizer
