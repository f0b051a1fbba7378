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

/// What a template writes around messages to tell whose they are. Where such a marker is an added
/// token, the tokenizer keeps messages from giving it. Where it is ordinary text, as Llama 2's
/// [INST] is, the only defence is to refuse a message that holds it.
class Markers {
 public:
  /// The assistant and the system prompt may spell the markers of a tool's results, to describe
  /// them. Nobody may spell those of turns, and no call the one that ends a `value`.
  enum class Kind { turns, results, value };

  /// Notes what stands around each `kSampleText` in a rendering.
  void learn(const Text& sample, Kind kind);

  void add(std::string_view marker, std::string_view context, Kind kind);

  /// Throws Error, naming the message, if one spells a marker that is ordinary text.
  void refuse_forgeries(const Text& prompt, const Messages& messages,
                        const tokenizer::Tokenizer& tokenizer) const;

 private:
  struct Marker {
    Kind kind;
    /// The template's text from a message up to and including the marker. A message can forge
    /// one of these only if it holds no added token.
    std::set<std::string> contexts;
  };

  std::map<std::string, Marker> markers_;
};

}  // namespace cria::chat
