#include "tools/server/logprobs.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace cria::server {

bool is_whole_characters(std::string_view bytes) {
  int missing = 0;
  for (const char byte : bytes) {
    const int ones = std::countl_one(static_cast<unsigned char>(byte));
    if ((ones == 1) != (missing > 0)) return false;
    missing = std::max(missing > 0 ? missing : ones, 1) - 1;
  }
  return missing == 0;
}

Json bytes_json(std::string_view bytes) {
  Json numbers = Json::array();
  for (const char byte : bytes) numbers.push(byte & 0xFF);
  return numbers;
}

Json logprob_json(float logprob) { return std::isfinite(logprob) ? logprob : -9999; }

std::string LogprobWriter::spell(Token token) const {
  if (spells_ids) return fmt::format("token_id:{}", token);
  const std::string_view bytes = tokenizer.token_spelling(token);
  if (is_whole_characters(bytes)) return std::string(bytes);
  std::string spelling = "bytes:";
  for (const char byte : bytes) spelling += fmt::format("\\x{:02x}", byte & 0xFF);
  return spelling;
}

std::span<const TokenLogprob> LogprobWriter::alternatives_at(const Likeliest& likeliest,
                                                             size_t position) const {
  if (likeliest.empty()) return {};
  return std::span(likeliest[position]).first(std::min(alternatives, likeliest[position].size()));
}

Json LogprobWriter::describe(TokenLogprob entry) const {
  return Json::object({{"token", spell(entry.token)},
                       {"logprob", logprob_json(entry.logprob)},
                       {"bytes", bytes_json(tokenizer.token_bytes(entry.token))}});
}

Json LogprobWriter::list(const Delta& delta) const {
  Json entries = Json::array();
  for (size_t i = 0; i < delta.logprobs.size(); ++i) {
    Json likeliest = Json::array();
    for (const TokenLogprob entry : alternatives_at(delta.top_logprobs, i)) {
      likeliest.push(describe(entry));
    }
    entries.push(describe({delta.tokens[i], delta.logprobs[i]}).add("top_logprobs", likeliest));
  }
  return entries;
}

Json LogprobWriter::by_spelling(const Likeliest& likeliest, size_t position,
                                TokenLogprob chosen) const {
  std::vector<std::string> spellings;
  Json entries = Json::object();
  const auto add = [&](TokenLogprob entry) {
    std::string spelling = spell(entry.token);
    if (std::ranges::count(spellings, spelling) > 0) return;
    entries.add(spellings.emplace_back(std::move(spelling)), logprob_json(entry.logprob));
  };
  std::ranges::for_each(alternatives_at(likeliest, position), add);
  add(chosen);
  return entries;
}

Json LogprobWriter::of_prompt(std::span<const Token> prompt, const Result& result) const {
  Json positions = Json::array({Json()});  // nothing predicts the first token
  for (size_t i = 1; i < result.prompt_logprobs.size(); ++i) {
    Json entries = Json::object();
    const auto add = [&](TokenLogprob entry, const Json& rank) {
      entries.add(std::to_string(entry.token),
                  Json::object({{"logprob", logprob_json(entry.logprob)},
                                {"rank", rank},
                                {"decoded_token", spell(entry.token)}}));
    };
    const auto likeliest = alternatives_at(result.prompt_top_logprobs, i);
    // Only the likeliest have a known rank.
    if (std::ranges::count(likeliest, prompt[i], &TokenLogprob::token) == 0) {
      add({prompt[i], result.prompt_logprobs[i].value_or(0)}, {});
    }
    for (int rank = 1; const TokenLogprob entry : likeliest) add(entry, rank++);
    positions.push(entries);
  }
  return positions;
}

}  // namespace cria::server
