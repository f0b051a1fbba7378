#include <gtest/gtest.h>

#include <array>
#include <ctime>
#include <random>
#include <set>
#include <thread>

#include "tests/support/sanitized.h"
#include "tests/tokenizer/fixtures.h"
#include "tokenizer/algorithms/merge_queue.h"
#include "tokenizer/stream_decoder.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

// All in NFC, and none combines with its neighbour, so that every tokenizer here is lossless.
std::string random_text(uint32_t seed) {
  constexpr auto kParts =
      std::to_array<std::string_view>({"the",        "herd",
                                       "a",          " ",
                                       "  ",         "\n",
                                       "\r\n",       "\t",
                                       "'s",         "'LL",
                                       "1",          "2345",
                                       "<",          "!?",
                                       "é",          "日本",
                                       "🦙",         "\u00a0",
                                       "\u180e",     "\ufffd",
                                       "\U0010ffff", std::string_view("\0", 1)});
  std::mt19937 random(seed);
  std::string text;
  for (auto count = random() % 40; count > 0; --count) text += kParts[random() % kParts.size()];
  return text;
}

std::string repeated(std::string_view unit, size_t bytes) {
  std::string text;
  while (text.size() < bytes) text += unit;
  return text;
}

// Linear work on these inputs takes a fraction of a second, and quadratic work minutes.
Ids encode_promptly(const Tokenizer& tokenizer, const std::string& text) {
  const std::clock_t start = std::clock();
  Ids ids = tokenizer.encode(text, false);
  EXPECT_LT(std::clock() - start, (cria::testing::kSanitized ? 100 : 10) * CLOCKS_PER_SEC)
      << text.substr(0, 8);
  return ids;
}

class TokenizerProperty : public ::testing::TestWithParam<const char*> {
 protected:
  std::shared_ptr<const Tokenizer> tokenizer = load_reference(GetParam());
};

TEST_P(TokenizerProperty, DecodingUndoesEncoding) {
  for (uint32_t seed = 0; seed < 500; ++seed) {
    const std::string text = random_text(seed);
    ASSERT_EQ(decode(*tokenizer, tokenizer->encode(text, true)), text) << "seed " << seed;
  }
}

TEST_P(TokenizerProperty, AnyIdsStreamAsValidUtf8) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    StreamDecoder decoder(*tokenizer);
    for (int i = 0; i < 50; ++i) {
      std::string piece;
      decoder.push(static_cast<int32_t>(random() % (tokenizer->size() + 5)), piece);
      ASSERT_NO_THROW(require_utf8(piece)) << "seed " << seed;
    }
  }
}

TEST_P(TokenizerProperty, ThreadsGetTheSameIds) {
  const auto encode_all = [&](Ids& all) {
    for (uint32_t seed = 0; seed < 300; ++seed) {
      for (const int32_t id : tokenizer->encode(random_text(seed), true)) all.push_back(id);
    }
  };
  std::array<Ids, 4> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Ids& result : results) threads.emplace_back(encode_all, std::ref(result));
  }
  Ids alone;
  encode_all(alone);
  for (const Ids& result : results) EXPECT_EQ(result, alone);
}

TEST_P(TokenizerProperty, LongRunsEncodePromptly) {
  for (const char* unit : {"a", " ", " \n", "7", "<"}) {
    const std::string text = repeated(unit, 1 << 18) + "x";
    EXPECT_TRUE(decode(*tokenizer, encode_promptly(*tokenizer, text)) == text) << unit;
  }
}

INSTANTIATE_TEST_SUITE_P(, TokenizerProperty,
                         ::testing::Values("Gpt2", "SmolLm2", "Llama3", "Qwen", "Llama2",
                                           "Llama2OlderJson"),
                         [](const auto& test) { return std::string(test.param); });

using TokenizerStreaming = TokenizerProperty;

TEST_P(TokenizerStreaming, AContinuationAddsExactlyTheRestOfTheText) {
  for (uint32_t seed = 0; seed < 100; ++seed) {
    const std::string text = "a" + random_text(seed) + " the 🦙";
    const Ids all = tokenizer->encode(text, true);
    const std::span<const int32_t> ids = all;
    for (size_t cut = 0; cut < ids.size(); ++cut) {
      std::string joined = decode(*tokenizer, ids.first(cut));
      if (joined.ends_with("\uFFFD")) continue;  // the cut may be inside a character
      StreamDecoder decoder(*tokenizer, ids.first(cut));
      for (const int32_t id : ids.subspan(cut)) {
        std::string piece;
        decoder.push(id, piece);
        ASSERT_NO_THROW(require_utf8(piece)) << "seed " << seed;
        joined += piece;
      }
      ASSERT_EQ(joined, text) << "seed " << seed << ", cut " << cut;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, TokenizerStreaming,
                         ::testing::Values("Gpt2", "Llama3", "Qwen", "Llama2", "Llama2Json",
                                           "Llama2OlderJson", "ModelFolderWithoutPrefix"),
                         [](const auto& test) { return std::string(test.param); });

TEST(MergeQueue, SweepsInTheOrderOfASortedSet) {
  const auto random_entry = [](std::mt19937& random) {
    const auto rank = static_cast<int32_t>(random() % 40);
    return std::pair(rank, static_cast<int32_t>(random() % 500));
  };
  for (uint32_t seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    MergeQueue queue;
    std::multiset<std::pair<int32_t, int32_t>> expected;
    const auto push = [&] {
      const auto [rank, at] = *expected.insert(random_entry(random));
      queue.push({rank, at});
    };
    queue.start_word(1 << 20);
    for (int i = 0; i < 300; ++i) push();
    for (MergeQueue::Entry entry{}; queue.pop(entry);) {
      ASSERT_FALSE(expected.empty());
      ASSERT_EQ(std::pair(entry.rank, entry.at), *expected.begin()) << "seed " << seed;
      expected.erase(expected.begin());
      if (random() % 4 != 0) push();
    }
    EXPECT_TRUE(expected.empty());
  }
}

TEST(TokenizerScaling, MergesAMegabyteWord) {
  const std::string text = repeated("theherd", 1 << 20);
  for (const char* name : {"Llama3", "Llama2", "Llama2Json"}) {
    const auto tokenizer = load_reference(name);
    const Ids ids = encode_promptly(*tokenizer, text);
    EXPECT_LT(ids.size(), text.size() / 2) << name;
    EXPECT_TRUE(decode(*tokenizer, ids) == text) << name;
  }
}

TEST(TokenizerScaling, OrdersAMegabyteOfCombiningMarks) {
  const auto tokenizer = load_reference("Qwen");
  const Ids ids = encode_promptly(*tokenizer, repeated("\u0301\u0323", 1 << 20));
  EXPECT_TRUE(decode(*tokenizer, ids) == repeated("\u0323", 1 << 19) + repeated("\u0301", 1 << 19));
}

TEST(TokenizerScaling, StripsAMegabyteOfSpaceAroundTokensOfSpace) {
  const std::string text(1 << 20, ' ');
  EXPECT_EQ(encode_promptly(*load_reference("AddedLstrip"), text).size(), text.size());
  EXPECT_EQ(encode_promptly(*load_reference("AddedRstrip"), text).size(), text.size() / 2);
}

}  // namespace
}  // namespace cria::tokenizer
