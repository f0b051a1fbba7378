#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

#include "tokenizer/chat/jinja/text.h"

namespace cria::chat {

class Messages;

/// What the messages of a sample chat say.
inline constexpr std::string_view kSampleText = "Hi";

/// What a template writes around messages to tell whose they are. Where such a marker is ordinary
/// text, as Llama 2's [INST] is, no encoding can keep a message from forging it.
class Markers {
 public:
  /// A system prompt may well describe the markers of a tool's results, but not those of turns.
  enum class Of { turns, results };

  /// Notes what stands around each `kSampleText` in a rendering.
  void learn(const Text& sample, Of kind);

  /// Throws Error, naming the message, if one spells a marker that is ordinary text.
  void refuse_imitations(const Text& prompt, const Messages& messages,
                         const tokenizer::Tokenizer& tokenizer) const;

 private:
  struct Marker {
    Of kind;
    /// The template's text from a message up to and including the marker. A message can imitate
    /// such a stretch only if it holds no added token.
    std::set<std::string> stretches;
  };

  void add(std::string_view marker, std::string_view stretch, Of kind);

  std::map<std::string, Marker> markers_;
};

}  // namespace cria::chat
