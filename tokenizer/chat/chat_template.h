#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "tokenizer/chat/jinja/template.h"
#include "tokenizer/chat/markers.h"
#include "tokenizer/chat/reply_syntax.h"
#include "tokenizer/readers/template_sources.h"

namespace cria::chat {

struct Prompt {
  std::string text;
  std::vector<int32_t> tokens;
  ReplyStart start = ReplyStart::fresh;
};

enum class Ending {
  new_turn,
  at_mark,  ///< The last message's content ends in `kEndingMark`, and the prompt ends before that.
};

/// The space shows whether the template trims the content.
inline constexpr std::string_view kEndingMark = "TheReplyGoesOnFromHere ";

/// A checkpoint's chat templates and the special tokens that they name.
class ChatTemplate {
 public:
  /// For a model that has no template.
  ChatTemplate() = default;
  /// Keeps whatever is wrong with a template for `render` to throw, since only chats need one.
  explicit ChatTemplate(const tokenizer::TemplateSources& sources);

  /// `messages` are dicts, and `arguments` are further variables, such as `tools`. Throws Error,
  /// also if the template would leave a message out, or if one forges the template's markers.
  /// `origins` are the messages' indices in the request, if those differ.
  [[nodiscard]] Prompt render(const Items& messages, const Dict& arguments,
                              const tokenizer::Tokenizer& tokenizer, Budget budget,
                              Ending ending = Ending::new_turn,
                              std::span<const size_t> origins = {}) const;

  [[nodiscard]] const ReasoningSupport& reasoning() const { return reasoning_; }
  [[nodiscard]] const ToolSupport& tools() const { return tools_; }

  /// Whether the checkpoint has a template, sound or not.
  [[nodiscard]] bool exists() const { return failure_ || templates_.contains("default"); }

  /// The end of a short chat with no tools, reasoning or prompt for a reply. Empty if the template
  /// cannot render one.
  [[nodiscard]] const std::string& sample() const { return sample_; }

  /// The token that the tokenizer's own files give for a role such as "eos_token", or nothing.
  [[nodiscard]] std::string_view special_token(std::string_view role) const;

 private:
  struct Entry {
    std::string origin;
    std::variant<Template, Error> parsed;
  };

  [[nodiscard]] const Entry& choose(const Dict& arguments) const;
  [[nodiscard]] Dict variables_with(const Dict& arguments) const;
  /// The last few kilobytes of the rendering, or nothing if the template fails.
  [[nodiscard]] Text render_sample(const Items& messages, const Value& tools = Value::none()) const;
  /// Renders short chats to see what the template writes around messages.
  void learn_markers();
  /// As `RenderExample` says.
  [[nodiscard]] std::string render_example(const std::string& json) const;

  std::map<std::string, Entry> templates_;
  Dict special_tokens_;
  std::string sample_;
  Markers markers_;
  ReasoningSupport reasoning_;
  ToolSupport tools_;
  std::optional<Error> failure_;
};

}  // namespace cria::chat
