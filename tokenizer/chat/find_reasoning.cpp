#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "tokenizer/chat/examples.h"
#include "tokenizer/chat/tags.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::chat {
namespace {

constexpr std::string_view kThought = "Xthought";

/// Such as <think> and </think>, or <|channel> and <channel|>. Other tags around reasoning belong
/// to the turn.
bool are_a_pair(std::string_view open, std::string_view close) {
  const auto word_in = [](std::string_view tag) {
    std::string word;
    std::ranges::copy_if(tag, std::back_inserter(word), is_id_character);
    return word;
  };
  return word_in(open) == word_in(close) ||
         (tokenizer::is_reasoning_tag(open) && tokenizer::is_reasoning_tag(close));
}

std::optional<ReasoningSyntax> syntax_around_thought(std::string_view rendering) {
  const std::vector<std::string_view> pieces = example::cut_at(rendering, {kThought});
  if (pieces.empty()) return std::nullopt;
  const Padded opening(pieces[0].substr(std::min(pieces[0].find_last_of("<["), pieces[0].size())));
  const Padded closing(pieces[1]);
  const std::string_view open_tag = opening.core.substr(0, tag_size(opening.core));
  const std::string_view close = closing.core.substr(0, tag_size(closing.core));
  if (open_tag.empty() || close.empty() || !are_a_pair(open_tag, close)) return std::nullopt;
  return ReasoningSyntax{.open = std::string(opening.core),
                         .close = std::string(close),
                         .after_open = std::string(opening.after),
                         .before_close = std::string(closing.before),
                         .gap = std::string(Padded(closing.core.substr(close.size())).before)};
}

/// For a template that only names the tags, to cut old reasoning or to ask for some.
std::optional<ReasoningSyntax> syntax_named_in(std::string_view source) {
  if (source.find("[/THINK]") != std::string_view::npos) {
    return ReasoningSyntax{"[THINK]", "[/THINK]", "", "", ""};
  }
  if (source.find("think>") != std::string_view::npos) return ReasoningSyntax();
  return std::nullopt;
}

}  // namespace

ReasoningSupport find_reasoning_support(const RenderExample& render, std::string_view source) {
  // Some templates keep reasoning only beside a call.
  for (const std::string& reply :
       {fmt::format(R"("content": "{}")", example::kSaid), example::calling("{}")}) {
    const std::string rendering = example::after_question(
        render(example::chat(fmt::format(R"("reasoning_content": "{}", {})", kThought, reply))));
    if (const auto syntax = syntax_around_thought(rendering)) return {*syntax, true, true};
  }
  const std::optional<ReasoningSyntax> named = syntax_named_in(source);
  return {.syntax = named.value_or(ReasoningSyntax()),
          .is_expected = named.has_value(),
          .has_key = source.find("reasoning_content") != std::string_view::npos};
}

}  // namespace cria::chat
