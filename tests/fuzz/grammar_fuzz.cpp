// Any schema, regex or GBNF is either refused or can be followed. The first byte picks the syntax.

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "cria/error.h"
#include "engine/grammar/grammar.h"
#include "tests/engine/grammar/vocabulary.h"
#include "tests/fuzz/fuzz.h"

namespace {

using namespace cria::grammar;
using cria::Token;
using cria::testing::check;

void follow(Matcher matcher, const Vocabulary& vocabulary, std::minstd_rand random) {
  const Token vocab_size = vocabulary.size();
  std::vector<uint32_t> mask((vocab_size + 31) / 32);
  for (int step = 0; step < 12; ++step) {
    matcher.fill_mask(mask);
    std::vector<Token> allowed;
    for (Token token = 0; token < vocab_size; ++token) {
      const bool is_allowed = (mask[token / 32] >> token % 32 & 1) != 0;
      if (is_allowed) allowed.push_back(token);
      // The longer tokens are the ones that a mask can get wrong.
      if (token < Vocabulary::kSpecial) continue;
      check(matcher.accept(vocabulary.bytes(token)) == is_allowed,
            "the mask agrees with the matcher");
      if (is_allowed) matcher.rollback(1);
    }
    if (allowed.empty()) return check(matcher.is_complete(), "there is no dead end");
    check(matcher.accept(vocabulary.bytes(allowed[random() % allowed.size()])),
          "an allowed token is accepted");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Vocabulary vocabulary;
  if (size == 0) return 0;
  try {
    const auto grammar = parse(static_cast<Syntax>(data[0] % 3),
                               {reinterpret_cast<const char*>(data) + 1, size - 1});
    follow(Compiler(vocabulary, vocabulary.size()).compile(*grammar), vocabulary,
           std::minstd_rand(data[0]));
  } catch (const cria::Error& error) {
    check(error.code() == cria::ErrorCode::invalid_request, "only the request is blamed");
  }
  return 0;
}
