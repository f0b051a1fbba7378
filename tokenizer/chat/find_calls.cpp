#include <fmt/format.h>

#include <algorithm>

#include "tokenizer/chat/examples.h"
#include "tokenizer/chat/tags.h"

namespace cria::chat {
namespace {

using example::cut_at;
using example::kFirstTool;
using example::kSecondTool;
using Pieces = std::vector<std::string_view>;

constexpr std::string_view kStrings = R"({"xkeya":"Xvaluea","xkeyb":"Xvalueb"})";
constexpr std::string_view kNumbers = R"({"xkeya":7001,"xkeyb":7002})";
constexpr std::string_view kUnsorted = R"({"xkeyb":7002,"xkeya":7001})";

/// A call's id, or its number in the message, becomes `kIdMark`.
std::string with_id_mark(std::string_view piece) {
  std::string marked;
  while (!piece.empty()) {
    const size_t size = std::ranges::find_if_not(piece, is_id_character) - piece.begin();
    const std::string_view word = piece.substr(0, std::max<size_t>(size, 1));
    const bool is_id = word == example::kId || word == "0" || word == "1";
    marked += is_id ? std::string_view(&kIdMark, 1) : word;
    piece.remove_prefix(word.size());
  }
  return marked;
}

std::string without_space(std::string text) {
  std::erase_if(text, is_white);
  return text;
}

class CallFinder {
 public:
  CallFinder(const RenderExample& render, ToolSupport& support)
      : render_(render), support_(support) {}

  /// `text_reply` is what the template writes around a reply that is text.
  std::optional<CallSyntax> find(const Pieces& text_reply, const ReasoningSyntax& reasoning) {
    const std::string one = written(kStrings);
    support_.writes_calls = !one.empty();
    const Pieces pieces = cut_at(one, {kFirstTool, "xkeya", "Xvaluea", "xkeyb", "Xvalueb"});
    if (pieces.empty() || !(read_object(pieces) || read_parameters(pieces))) return std::nullopt;
    support_.writes_ids = one.find(example::kId) != std::string::npos;
    syntax_.sorts_keys = !cut_at(written(kUnsorted), {"xkeya", "xkeyb"}).empty();

    std::string_view open = pieces[0].substr(common_start(pieces[0], text_reply[0]).size());
    if (const Pieces thought = cut_at(open, {reasoning.close}); !thought.empty()) open = thought[1];
    // A model could not get past an opener that ends its turn.
    if (before_end_of_turn(open, text_reply[1]) != open) return std::nullopt;
    syntax_.open = with_id_mark(open.substr(Padded(open).before.size()));
    if (syntax_.open.empty()) return std::nullopt;

    const std::string tail = with_id_mark(pieces[5].substr(arguments_end_.size()));
    read_group(tail, text_reply[1]);
    const std::string_view rest = Padded(std::string_view(tail).substr(syntax_.close.size())).core;
    support_.after_calls = rest.substr(0, tag_size(rest));
    return syntax_;
  }

 private:
  [[nodiscard]] std::string written(std::string_view arguments,
                                    std::string_view second = {}) const {
    return example::after_question(render_(example::chat(example::calling(arguments, second))));
  }

  /// `text` up to the first tag that it shares with `end_of_turn`.
  static std::string_view before_end_of_turn(std::string_view text, std::string_view end_of_turn) {
    for (; !end_of_turn.empty(); end_of_turn.remove_prefix(1)) {
      const size_t size = tag_size(end_of_turn);
      if (size > 0) text = text.substr(0, text.find(end_of_turn.substr(0, size)));
    }
    return text;
  }

  /// Arguments in braces: JSON, or with bare keys and another quote.
  bool read_object(const Pieces& pieces) {
    const size_t start = pieces[1].rfind('{');
    const size_t end = pieces[5].find('}');
    if (start == std::string_view::npos || end == std::string_view::npos) return false;
    const std::string object =
        without_space(fmt::format("{}xkeya{}Xvaluea{}xkeyb{}Xvalueb{}", pieces[1].substr(start),
                                  pieces[2], pieces[3], pieces[4], pieces[5].substr(0, end + 1)));
    const std::string_view quote = Padded(pieces[5].substr(0, end)).core;
    if (object != kStrings) {
      const auto bare = fmt::format("{{xkeya:{0}Xvaluea{0},xkeyb:{0}Xvalueb{0}}}", quote);
      if (quote.empty() || object != bare) return false;
      syntax_.quote = quote;
    }
    syntax_.after_name = with_id_mark(pieces[1].substr(0, start));
    arguments_end_ = pieces[5].substr(0, end + 1);
    return true;
  }

  bool read_parameters(const Pieces& pieces) {
    const std::string with_numbers = written(kNumbers);
    const std::string with_none = written("{}");
    const Pieces numbers = cut_at(with_numbers, {kFirstTool, "xkeya", "7001", "xkeyb", "7002"});
    const Pieces none = cut_at(with_none, {kFirstTool});
    arguments_end_ = common_start(pieces[3], pieces[5]);
    const std::string_view tail = pieces[5].substr(arguments_end_.size());
    if (numbers.empty() || none.empty() || numbers[3] != pieces[3] || !none[1].ends_with(tail) ||
        Padded(arguments_end_).core.empty() || none[1].starts_with(pieces[1])) {
      return false;
    }
    syntax_.after_name = with_id_mark(pieces[1]);
    syntax_.parameters = {.before_string = std::string(pieces[2]),
                          .before_other = std::string(numbers[2]),
                          .after_value = arguments_end_,
                          .next = std::string(pieces[3].substr(arguments_end_.size())),
                          .none = with_id_mark(none[1].substr(0, none[1].size() - tail.size()))};
    return !pieces[2].empty() && !numbers[2].empty() && !syntax_.parameters->next.empty();
  }

  /// Sets `next` and `close`. `tail` is all that follows the arguments of a lone call.
  void read_group(std::string_view tail, std::string_view end_of_turn) {
    const std::string two = written(kStrings, kStrings);
    const Pieces pieces = cut_at(two, {"Xvalueb" + arguments_end_, kSecondTool});
    const std::string between = pieces.empty() ? "" : with_id_mark(pieces[1]);
    const bool reopens = between.ends_with(syntax_.open);
    const Padded close(reopens ? common_start(tail, std::string_view(between).substr(
                                                        0, between.size() - syntax_.open.size()))
                               : before_end_of_turn(tail, end_of_turn));
    if (!close.core.empty()) syntax_.close = fmt::format("{}{}", close.before, close.core);
    // A reader must be able to tell, at the end of `close`, that the group is over.
    if (!reopens && !between.starts_with(syntax_.close)) syntax_.next = between;
    support_.takes_one_call = !reopens && syntax_.next.empty();
  }

  const RenderExample& render_;
  ToolSupport& support_;
  CallSyntax syntax_;
  std::string arguments_end_;  // what follows the last value and still belongs to the arguments
};

}  // namespace

ToolSupport find_tool_support(const RenderExample& render, const ReasoningSyntax& reasoning) {
  const std::string listed =
      render(example::chat(fmt::format(R"("content": "{}")", example::kSaid)));
  ToolSupport support{.lists_tools = listed.find(example::kPurpose) != std::string::npos};
  support.asks_for_plain_calls =
      support.lists_tools &&
      !cut_at(listed, {"<tool_call>", R"("name")", R"("arguments")"}).empty();
  support.takes_system = !render(R"({"messages": [{"role": "system", "content": "Hi"},
                                                  {"role": "user", "content": "Hi"}]})")
                              .empty();
  const auto render_loop = [&](std::string_view system) {
    return render(example::chat(example::calling("{}", {}, example::kSaid), system, "Xresult"));
  };
  support.keeps_system_after_results = !render_loop("Xsystem").empty();
  support.misplaces_text = !cut_at(render_loop({}), {"Xresult", example::kSaid}).empty();
  const std::string reply = example::after_question(listed);
  if (const Pieces around = cut_at(reply, {example::kSaid}); !around.empty()) {
    support.calls = CallFinder(render, support).find(around, reasoning);
  }
  return support;
}

}  // namespace cria::chat
