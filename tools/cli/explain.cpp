#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "cria/engine.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

constexpr int kBarWidth = 24;

const char* name_of(Filter filter) {
  switch (filter) {
    case Filter::greedy:
      return "greedy";
    case Filter::top_k:
      return "top-k";
    case Filter::top_p:
      return "top-p";
    case Filter::min_p:
      return "min-p";
    case Filter::ban:
      break;
  }
  return "ban";
}

std::string percent(double share) {
  if (share > 0 && share < 0.0005) return "<0.1%";
  return fmt::format("{:.1f}%", 100 * share);
}

/// A token's text in quotes, or a special token's spelling without them. It has nothing that a
/// terminal would act on.
std::string label(const Tokenizer& tokenizer, Token token) {
  const std::string_view bytes = tokenizer.token_spelling(token);
  if (bytes.empty()) return "(no text)";
  const std::string mark = tokenizer.token_bytes(token).empty() ? "" : "\"";
  const bool whole_characters =
      bytes.ends_with(tokenizer.detokenize({&token, 1}, /*skip_special_tokens=*/false));
  std::string text = mark;
  bool in_c1_control = false;
  for (size_t i = 0; i < bytes.size(); ++i) {
    const auto byte = static_cast<unsigned char>(bytes[i]);
    in_c1_control = (byte == 0xC2 && i + 1 < bytes.size() && (bytes[i + 1] & 0xE0) == 0x80) ||
                    (in_c1_control && (byte & 0xE0) == 0x80);
    if (byte == '\n') {
      text += "\\n";
    } else if (byte < 0x20 || byte == 0x7F || in_c1_control ||
               (byte >= 0x80 && !whole_characters)) {
      text += fmt::format("\\x{:02X}", byte);
    } else {
      text += bytes[i];
    }
  }
  return text + mark;
}

/// Solid for a token that is kept, shaded for one that is cut.
std::string bar(double share, bool kept) {
  const auto cells = static_cast<int>(std::ceil(share * kBarWidth));
  std::string text;
  for (int cell = 0; cell < kBarWidth; ++cell) text += cell >= cells ? " " : kept ? "█" : "░";
  return text;
}

std::string describe_candidates(const Explanation& explanation, const Tokenizer& tokenizer) {
  const auto row = [](const auto&... cells) {
    return fmt::format("{:>7}  {:<18} {:>6} {:>8}  {:<24}  {}\n", cells...);
  };
  std::string text = row("id", "token", "model", "adjusted", "", "drawn");
  const double longest =
      std::ranges::max(explanation.candidates, {}, &Explanation::Candidate::probability)
          .probability;
  for (const Explanation::Candidate& candidate : explanation.candidates) {
    std::string fate = candidate.cut_by ? fmt::format("cut by {}", name_of(*candidate.cut_by))
                                        : percent(candidate.draw_probability);
    if (candidate.token == explanation.chosen) fate += "  <-";
    text += row(candidate.token, label(tokenizer, candidate.token),
                percent(candidate.model_probability), percent(candidate.probability),
                bar(longest > 0 ? candidate.probability / longest : 0, !candidate.cut_by), fate);
  }
  return text;
}

std::string describe_stages(const Explanation& explanation, const Tokenizer& tokenizer) {
  std::string text = fmt::format("temperature {}\n", explanation.temperature);
  for (const Explanation::Stage& stage : explanation.stages) {
    const std::string setting = stage.setting > 0 ? fmt::format(" {}", stage.setting) : "";
    text +=
        fmt::format("{}{} cuts {} token{}, {} of the mass\n", name_of(stage.filter), setting,
                    stage.tokens_cut, stage.tokens_cut == 1 ? "" : "s", percent(stage.mass_cut));
  }
  return text + fmt::format("{} left; this run chose {}\n", explanation.tokens_kept,
                            label(tokenizer, explanation.chosen));
}

}  // namespace

int run_explain(const Arguments& arguments) {
  console::Notices notices;
  Engine engine = console::open_engine(arguments.model, notices.attach(arguments.engine));
  const Explanation explanation = engine.explain(arguments.request, arguments.rows);
  notices.show();
  console::print(describe_candidates(explanation, engine.tokenizer()) + "\n" +
                 describe_stages(explanation, engine.tokenizer()));
  return 0;
}

}  // namespace cria::cli
