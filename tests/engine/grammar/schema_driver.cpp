// Lets Python tests ask a schema's masks and validator about texts, with no model. Each line of
// input is {"schema": TEXT, "texts": [TEXT], "walks": COUNT}. Its line of output is {"error": TEXT}
// or {"texts": [...], "walks": [...]}, whose items are {"text", "is_allowed", "passes"}.

#include <boost/json/value.hpp>

#include <iostream>
#include <random>

#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/grammar/grammar.h"
#include "tests/engine/grammar/vocabulary.h"

namespace cria::grammar {
namespace {

/// The longer a text is, the more it leans to bytes that end something.
double weight_of(Token byte, size_t written) {
  if (byte == '"') return 30;
  if (byte == '}' || byte == ']') return 1 + static_cast<double>(written) / 20;
  if (byte == ',' || byte == ':') return 3;
  return byte > ' ' && byte < 0x7F && byte != '\\' && byte != 'e' && byte != 'E' ? 1 : 0.05;
}

/// A random text that the masks allow, unless it does not end soon.
std::optional<std::string> walk(Matcher matcher, Token vocab_size, std::mt19937& random) {
  constexpr size_t kLongest = 1500;
  std::vector<uint32_t> mask((vocab_size + 31) / 32);
  std::vector<double> weights(Vocabulary::kSpecial + 1);  // the last is for ending
  for (std::string text; text.size() < kLongest;) {
    matcher.fill_mask(mask);
    for (Token byte = 0; byte < Vocabulary::kSpecial; ++byte) {
      weights[byte] = (mask[byte / 32] >> byte % 32 & 1) != 0 ? weight_of(byte, text.size()) : 0;
    }
    weights.back() = matcher.is_complete() ? 5 : 0;
    const Token next = std::discrete_distribution<Token>(weights.begin(), weights.end())(random);
    if (next == Vocabulary::kSpecial) return text;
    text += static_cast<char>(next);
    matcher.accept({&text.back(), 1});
  }
  return std::nullopt;
}

boost::json::value answer(JsonView question, Compiler& compiler, const Vocabulary& vocabulary) {
  const auto grammar = parse(Syntax::json_schema, question.require<std::string>("schema"));
  const Matcher start = compiler.compile(*grammar);
  const auto judge = [&](const std::string& text) {
    return boost::json::object{{"text", text},
                               {"is_allowed", matches_whole(start, text, vocabulary)},
                               {"passes", passes_schema(*grammar, text)}};
  };
  boost::json::array texts;
  for (const JsonView text : question.at("texts").items()) {
    texts.push_back(judge(text.as<std::string>()));
  }
  boost::json::array walks;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int left = question.require<int>("walks"); left > 0; --left) {
    if (const auto text = walk(start, vocabulary.size(), random)) walks.push_back(judge(*text));
  }
  return {{"texts", texts}, {"walks", walks}};
}

}  // namespace
}  // namespace cria::grammar

int main() {  // NOLINT(bugprone-exception-escape)
  const cria::grammar::Vocabulary vocabulary;
  cria::grammar::Compiler compiler(vocabulary, vocabulary.size());
  for (std::string line; std::getline(std::cin, line);) {
    const cria::JsonDocument question(line, cria::ErrorCode::internal);
    boost::json::value reply;
    try {
      reply = cria::grammar::answer(question.root(), compiler, vocabulary);
    } catch (const cria::Error& error) {
      reply = boost::json::object{{"error", error.what()}};
    }
    std::cout << cria::write_json(reply) << '\n' << std::flush;
  }
}
