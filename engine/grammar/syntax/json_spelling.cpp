#include "engine/grammar/syntax/json_spelling.h"

#include <algorithm>
#include <array>
#include <map>

#include "engine/base/utf8.h"

namespace cria::grammar {
namespace {

constexpr std::string_view kShortEscaped = "\"\\/\b\f\n\r\t";
constexpr std::string_view kShortEscapes = "\"\\/bfnrt";
/// Go, Gson and .NET write these as `\u00XX`, to be safe inside HTML.
constexpr std::string_view kHtmlEscaped = "\"&'+<=>`";
constexpr char32_t kFirstAstral = 0x10000;

bool has_hex_escape(char32_t character) {
  return character < 0x20 || character >= 0x7F ||
         kHtmlEscaped.find(static_cast<char>(character)) != std::string_view::npos;
}

void add_hex_digit(char32_t value, Characters& digits) {
  for (const char* spellings : {"0123456789abcdef", "0123456789ABCDEF"}) {
    digits.emplace_back(spellings[value], spellings[value]);
  }
}

/// `\uXXXX` for any of the UTF-16 `units`. To save states, the ranges share their last digits where
/// those may have any value.
Expression spell_units(Rules& rules, const Characters& units) {
  // A range is cut into aligned groups of numbers: some fixed digits, one digit of a set, then any
  // digits.
  std::array<std::map<char32_t, Characters>, 4> groups;  // by count of fixed digits, then by them
  for (auto [low, high] : units) {
    while (low <= high) {
      int bits = 12;
      while (low % (1U << bits) != 0 || low + (1U << bits) - 1 > high) bits -= 4;
      add_hex_digit((low >> bits) % 16, groups[3 - bits / 4][low >> (bits + 4)]);
      low += 1U << bits;
    }
  }
  std::vector<Expression> so_far;
  for (int fixed = 0; fixed < 4; ++fixed) {
    if (!so_far.empty()) {
      const Expression any = rules.characters({{'0', '9'}, {'A', 'F'}, {'a', 'f'}});
      so_far = {rules.sequence({rules.choice(so_far), any})};
    }
    for (const auto& [prefix, last_digits] : groups[fixed]) {
      std::vector<Expression> digits;
      for (int place = fixed - 1; place >= 0; --place) {
        Characters digit;
        add_hex_digit((prefix >> 4 * place) % 16, digit);
        digits.push_back(rules.characters(digit));
      }
      digits.push_back(rules.characters(last_digits));
      so_far.push_back(rules.sequence(digits));
    }
  }
  return rules.sequence({rules.text("\\u"), rules.choice(so_far)});
}

/// Adds the surrogate pairs for those of `characters` that need one.
void add_pairs(Rules& rules, const Characters& characters, std::vector<Expression>& spellings) {
  constexpr char32_t kHigh = 0xD800;
  constexpr char32_t kLow = 0xDC00;
  constexpr char32_t kLows = 1024;
  std::map<Characters, Characters> highs_by_lows;
  std::map<char32_t, Characters> lows_by_high;
  for (const auto& [first, last] : characters) {
    if (last < kFirstAstral) continue;
    const char32_t end = last + 1 - kFirstAstral;
    for (char32_t at = std::max(first, kFirstAstral) - kFirstAstral; at < end;) {
      const char32_t high = kHigh + at / kLows;
      if (const char32_t full = at % kLows == 0 ? (end - at) / kLows : 0; full > 0) {
        highs_by_lows[{{kLow, kLow + kLows - 1}}].emplace_back(high, high + full - 1);
        at += full * kLows;
      } else {
        const char32_t count = std::min(end - at, kLows - at % kLows);
        lows_by_high[high].emplace_back(kLow + at % kLows, kLow + at % kLows + count - 1);
        at += count;
      }
    }
  }
  for (const auto& [high, lows] : lows_by_high) highs_by_lows[lows].emplace_back(high, high);
  for (const auto& [lows, highs] : highs_by_lows) {
    spellings.push_back(rules.sequence({spell_units(rules, highs), spell_units(rules, lows)}));
  }
}

}  // namespace

Expression spell_character(Rules& rules, const Characters& characters) {
  Characters not_plain = complement(characters);
  const Characters ordered = complement(not_plain);
  not_plain.insert(not_plain.end(), {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
  std::vector<Expression> spellings{rules.characters(complement(not_plain))};

  Characters letters;
  Characters units;
  for (const auto& [first, last] : ordered) {
    for (char32_t c = first; c <= last && c < 0x80; ++c) {
      if (const size_t i = kShortEscaped.find(static_cast<char>(c)); i != std::string_view::npos) {
        letters.emplace_back(kShortEscapes[i], kShortEscapes[i]);
      }
      if (has_hex_escape(c)) units.emplace_back(c, c);
    }
    if (last >= 0x80 && first < kFirstAstral) {
      units.emplace_back(std::max<char32_t>(first, 0x80), std::min<char32_t>(last, 0xFFFF));
    }
  }
  if (!letters.empty()) {
    spellings.push_back(rules.sequence({rules.text("\\"), rules.characters(letters)}));
  }
  if (!units.empty()) spellings.push_back(spell_units(rules, complement(complement(units))));
  add_pairs(rules, ordered, spellings);
  return rules.choice(std::move(spellings));
}

Expression spell_text(Rules& rules, std::string_view text) {
  std::vector<Expression> parts;
  std::string plain;
  for (size_t at = 0; at < text.size();) {
    const char32_t character = next_character(text, at);
    if (!has_hex_escape(character) && character != '\\' && character != '/') {
      plain += static_cast<char>(character);
      continue;
    }
    if (!plain.empty()) parts.push_back(rules.text(std::exchange(plain, {})));
    parts.push_back(spell_character(rules, {{character, character}}));
  }
  if (!plain.empty()) parts.push_back(rules.text(std::move(plain)));
  return rules.sequence(std::move(parts));
}

}  // namespace cria::grammar
