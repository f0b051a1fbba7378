// Moving the cut changes the prompt's start, and so spoils the prefix cache. The engine remembers
// no chat, so it keeps the cut still by allowing it only at *stops*: places about half a context
// apart, counted from the chat's start, which later messages do not move.

#include "engine/request/long_chat.h"

#include <strings.h>

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "engine/request/chat.h"
#include "engine/request/text.h"
#include "engine/request/tools.h"

namespace cria {
namespace {

bool has_role(const Message& message, const char* role) {
  return strcasecmp(message.role.c_str(), role) == 0;
}

bool instructs(const Message& message) {
  return has_role(message, "system") || has_role(message, "developer");
}

/// A cut is the index of the first message that is kept, apart from those that always are.
class ChatCutter {
 public:
  ChatCutter(const Request& request, const JobContext& context)
      : request_(request), messages_(request.messages), context_(context) {
    for (size_t index = 0; index < messages_.size(); ++index) {
      if (has_role(messages_[index], "user")) last_question_ = index;
    }
  }

  Prompt fit() {
    const std::vector<size_t> cuts = list_cuts();
    size_t cut = choose_cut(cuts);
    // A question means little without the exchange before it, which is worth a miss in the cache.
    if (cut == last_question_ && cut > 0) {
      const size_t previous = *(std::ranges::lower_bound(cuts, cut) - 1);
      if (fits(previous)) cut = previous;
    }
    return std::move(rendered(cut));
  }

 private:
  using Place = std::vector<size_t>::const_iterator;

  size_t choose_cut(const std::vector<size_t>& cuts) {
    const std::vector<size_t> stops = choose_stops(cuts);
    if (!fits(stops.back())) {
      // The latest messages are long, so any cut among them will have to do.
      const auto first = std::ranges::upper_bound(cuts, stops.back());
      return *std::min(first_that_fits(first, cuts.end()), cuts.end() - 1);
    }
    // Strides double from the end, so that little more than the context is ever rendered.
    auto fitting = stops.end() - 1;
    for (ptrdiff_t stride = 1; fitting != stops.begin(); stride *= 2) {
      const auto earlier = fitting - std::min(stride, fitting - stops.begin());
      if (!fits(*earlier)) return *first_that_fits(earlier + 1, fitting);
      fitting = earlier;
    }
    return *fitting;
  }

  /// Where an exchange starts; and in the last one, where the assistant goes on after results.
  [[nodiscard]] std::vector<size_t> list_cuts() const {
    std::vector<size_t> cuts{0};
    for (size_t index = 1; index < messages_.size(); ++index) {
      const bool goes_on = index > last_question_ && has_role(messages_[index], "assistant") &&
                           has_role(messages_[index - 1], "tool");
      if (goes_on || has_role(messages_[index], "user")) cuts.push_back(index);
    }
    return cuts;
  }

  [[nodiscard]] std::vector<size_t> choose_stops(std::span<const size_t> cuts) const {
    int64_t room = context_.max_context - context_.max_context / 4;
    for (const Tool& tool : shown_tools(request_))
      room -= tokens_in(tool.description) + tokens_in(tool.parameters);
    if (instructs(messages_.front())) room -= size_of(messages_.front());
    // A small context is cut deeper, or the cut would move every other turn.
    const int64_t spacing = std::max(
        {room / 2, std::min<int64_t>(room * 3 / 4, 1024), int64_t{context_.max_context} / 8});
    std::vector<size_t> stops{0};
    int64_t since_stop = 0;
    for (size_t index = 0; const size_t cut : cuts) {
      for (; index < cut; ++index)
        since_stop += instructs(messages_[index]) ? 0 : size_of(messages_[index]);
      if (since_stop <= spacing) continue;
      stops.push_back(cut);
      since_stop = 0;
    }
    return stops;
  }

  [[nodiscard]] int64_t tokens_in(std::string_view text) const {
    return std::ssize(encode_plain(context_.tokenizer, text, "a message or a tool"));
  }

  /// About how many tokens it takes. Templates mostly leave old reasoning out.
  [[nodiscard]] int64_t size_of(const Message& message) const {
    constexpr int kMarkers = 5;
    int64_t size = kMarkers + tokens_in(message.content.value_or("")) + tokens_in(message.extra);
    for (const ToolCall& call : message.tool_calls) size += kMarkers + tokens_in(call.arguments);
    return size;
  }

  [[nodiscard]] std::vector<size_t> kept_by(size_t cut) const {
    std::vector<size_t> kept;
    for (size_t index = 0; index < messages_.size(); ++index) {
      if (index >= cut || index == last_question_ || instructs(messages_[index]))
        kept.push_back(index);
    }
    return kept;
  }

  Prompt& rendered(size_t cut) {
    if (const auto known = prompts_.find(cut); known != prompts_.end()) return known->second;
    const std::vector<size_t> kept = kept_by(cut);
    chat::Prompt chat = render_chat(context_.chat_template, context_.tokenizer, request_, kept);
    return prompts_[cut] = {std::move(chat.tokens), chat.start,
                            static_cast<int>(messages_.size() - kept.size()), std::move(chat.text)};
  }

  bool fits(size_t cut) {
    const int whole = context_.max_context;
    const int for_reply = std::clamp(request_.max_tokens.value_or(whole), 1, whole / 4 + 1);
    return std::ssize(rendered(cut).tokens) + for_reply <= whole;
  }

  Place first_that_fits(Place first, Place last) {
    return std::partition_point(first, last, [&](size_t cut) { return !fits(cut); });
  }

  const Request& request_;
  const std::vector<Message>& messages_;
  const JobContext& context_;
  size_t last_question_ = 0;
  std::map<size_t, Prompt> prompts_;  // by cut
};

}  // namespace

Prompt fit_chat(const Request& request, const JobContext& context) {
  return ChatCutter(request, context).fit();
}

}  // namespace cria
