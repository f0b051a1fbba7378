#include "engine/request/infill.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <unordered_map>

#include "engine/request/request_checks.h"
#include "engine/request/text.h"

namespace cria {
namespace {

struct InfillNames {
  std::string_view prefix, suffix, middle;
  /// A model that has finished the middle may go on to the next file, in place of ending its text.
  std::array<std::string_view, 6> endings;
};

constexpr InfillNames kInfillNames[] = {
    // Qwen and CodeGemma
    {"<|fim_prefix|>",
     "<|fim_suffix|>",
     "<|fim_middle|>",
     {"<|endoftext|>", "<|im_end|>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>",
      "<|file_separator|>"}},
    // StarCoder and Granite
    {"<fim_prefix>",
     "<fim_suffix>",
     "<fim_middle>",
     {"<|endoftext|>", "<fim_pad>", "<reponame>", "<repo_name>", "<file_sep>"}},
    // DeepSeek-Coder
    {"<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>", {"<｜end▁of▁sentence｜>"}},
    // Code Llama
    {"<PRE>", "<SUF>", "<MID>", {"<EOT>"}},
    // Codestral
    {"[PREFIX]", "[SUFFIX]", "", {"[MIDDLE]"}},
};

/// Code Llama's markers start with a space, which some of its files spell as U+2581.
std::string_view without_leading_space(std::string_view spelling) {
  for (const std::string_view space : {" ", "\u2581"}) {
    if (spelling.starts_with(space)) return spelling.substr(space.size());
  }
  return spelling;
}

/// Code Llama's markers are ordinary tokens in some of its files, so that text can merge into one.
/// Such a token is split after its bracket.
std::vector<Token> with_markers_spelt(std::span<const Token> tokens, const JobContext& context) {
  std::vector<Token> spelt;
  spelt.reserve(tokens.size());
  for (const Token token : tokens) {
    const std::string_view text = context.tokenizer.bytes(token);
    if (text.empty() || std::ranges::count(context.infill->endings, token) == 0) {
      spelt.push_back(token);
      continue;
    }
    const size_t split = text.find_first_of("<[") + 1;
    for (const std::string_view part : {text.substr(0, split), text.substr(split)}) {
      std::ranges::copy(encode_following(context.tokenizer, part, "a marker", /*is_plain=*/true),
                        std::back_inserter(spelt));
    }
  }
  return spelt;
}

/// As in the publishers' code, the text before the gap gets the space that a tokenizer may put
/// before a text, and the suffix does not.
std::vector<Token> tokens_before_gap(const Request& request, const JobContext& context) {
  const auto* text = std::get_if<std::string>(&request.prompt);
  if (text == nullptr) return std::get<std::vector<Token>>(request.prompt);
  return with_markers_spelt(encode_plain(context.tokenizer, *text, "the prompt"), context);
}

std::vector<Token> tokens_after_gap(const Request& request, const JobContext& context) {
  const std::vector<Token> tokens = reading_key("suffix", [&] {
    return encode_following(context.tokenizer, *request.suffix, "the suffix", /*is_plain=*/true);
  });
  return with_markers_spelt(tokens, context);
}

/// Keeps what is nearest the gap. If both are long, the text before it gets three quarters.
void cut_around_gap(std::vector<Token>& before, std::vector<Token>& after, ptrdiff_t room) {
  after.resize(std::min(std::ssize(after), std::max(room / 4, room - std::ssize(before))));
  const ptrdiff_t kept = std::min(std::ssize(before), room - std::ssize(after));
  before.erase(before.begin(), before.end() - kept);
}

}  // namespace

std::optional<InfillMarkers> find_infill_markers(const tokenizer::Tokenizer& tokenizer,
                                                 int vocab_size) {
  std::unordered_map<std::string_view, Token> bracketed;
  for (Token token = 0; token < vocab_size; ++token) {
    const std::string_view name = without_leading_space(tokenizer.spelling(token));
    if (name.starts_with('<') || name.starts_with('[')) bracketed.emplace(name, token);
  }
  for (const auto& [prefix, suffix, middle, endings] : kInfillNames) {
    if (!bracketed.contains(prefix) || !bracketed.contains(suffix)) continue;
    if (!middle.empty() && !bracketed.contains(middle)) continue;
    InfillMarkers markers{bracketed[prefix], bracketed[suffix]};
    markers.endings = {markers.prefix, markers.suffix};
    if (!middle.empty()) markers.middle = markers.endings.emplace_back(bracketed[middle]);
    for (const std::string_view name : endings) {
      if (bracketed.contains(name)) markers.endings.push_back(bracketed[name]);
    }
    return markers;
  }
  return std::nullopt;
}

std::vector<Token> infill_tokens(const Request& request, const JobContext& context,
                                 ptrdiff_t room) {
  if (context.infill == nullptr) {
    refuse("suffix",
           "suffix needs a model that fills in the middle, and this one has no tokens for that");
  }
  const InfillMarkers& markers = *context.infill;
  const ptrdiff_t room_for_text = room - (markers.middle ? 3 : 2);
  if (room_for_text < 0) {
    refuse("truncate_prompt_tokens", "truncate_prompt_tokens leaves no room for suffix's markers");
  }
  if (request.truncate_prompt_tokens && request.truncation_side == TruncationSide::right) {
    refuse("truncation_side",
           "truncation_side cannot go with suffix, which keeps the text nearest the gap");
  }
  std::vector<Token> before = tokens_before_gap(request, context);
  std::vector<Token> after = tokens_after_gap(request, context);
  cut_around_gap(before, after, room_for_text);

  before.insert(before.begin(), markers.prefix);
  after.insert(after.begin(), markers.suffix);
  if (markers.middle) after.push_back(*markers.middle);
  before.insert(markers.middle ? before.end() : before.begin(), after.begin(), after.end());
  return before;
}

}  // namespace cria
