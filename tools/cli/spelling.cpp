#include "tools/cli/spelling.h"

#include <algorithm>
#include <cctype>
#include <utility>
#include <vector>

namespace cria::cli {
namespace {

std::string plain_spelling(std::string_view word) {
  std::string plain(word.substr(std::min(word.find_first_not_of("-/"), word.size())));
  for (char& c : plain) {
    c = c == '_' ? '-' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return plain;
}

/// The fewest insertions, deletions, replacements and swaps of neighbours that turn one into the
/// other.
size_t count_edits(std::string_view from, std::string_view to) {
  std::vector edits(from.size() + 1, std::vector<size_t>(to.size() + 1));
  for (size_t i = 0; i <= from.size(); ++i) {
    for (size_t j = 0; j <= to.size(); ++j) {
      size_t& fewest = edits[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      fewest = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                         edits[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        fewest = std::min(fewest, edits[i - 2][j - 2] + 1);
      }
    }
  }
  return edits.back().back();
}

/// The likeliest first.
enum class Likeness { start, slip, part, none };

}  // namespace

std::optional<std::string> nearest_name(std::string_view typed,
                                        std::span<const std::string> names) {
  // Less than this is a part of too many names.
  constexpr size_t kShortestPart = 3;
  const std::string word = plain_spelling(typed);
  const bool may_be_part = word.size() >= kShortestPart;
  std::optional<std::string> nearest;
  std::pair best(Likeness::none, size_t{0});
  for (const std::string& name : names) {
    const std::string known = plain_spelling(name);
    if (word.size() > 2 * known.size()) continue;
    const size_t edits = count_edits(word, known);
    const Likeness likeness = may_be_part && known.starts_with(word)          ? Likeness::start
                              : edits <= word.size() / 3                      ? Likeness::slip
                              : may_be_part && known.find(word) != known.npos ? Likeness::part
                                                                              : Likeness::none;
    if (std::pair(likeness, edits) >= best) continue;
    best = {likeness, edits};
    nearest = name;
  }
  return nearest;
}

}  // namespace cria::cli
