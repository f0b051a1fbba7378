// Features that have tests of their own, drawn together and set against the plain path.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "cria/estimate.h"
#include "tests/engine/engine_test.h"
#include "tests/support/random.h"
#include "tests/support/sanitized.h"
#include "tests/support/several_gpus.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

/// A checkpoint in tests/data. They all have the same tokenizer, of 256 bytes.
struct Fixture {
  const char* path;
  int query_heads;
  bool is_quantised = false;
};

constexpr auto kFixtures = std::to_array<Fixture>({
    {"parity/tiny_llama", 2},
    {"parity/tiny_twelve_heads", 12},
    {"parity/tiny_mistral", 2},
    {"parity/tiny_ministral3", 2},
    {"parity/tiny_qwen2", 2},
    {"parity/tiny_qwen3_moe_mixed", 2},
    {"parity/tiny_mixtral_four_heads", 4},
    {"parity/tiny_gemma2", 2},
    {"parity/tiny_gemma4", 2},
    {"parity/tiny_gemma4_four_heads", 4},
    {"parity/tiny_phi3", 2},
    {"parity/tiny_gpt2", 1},
    {"parity/gguf/tiny_gemma3.gguf", 2},
    {"parity/gguf/tiny_granite.gguf", 2},
    {"parity/gguf/tiny_smollm3.gguf", 2},
    {"parity/gguf/llama_q4_k_m.gguf", 4, true},
    {"parity/gguf/qwen3_every_type.gguf", 4, true},
    {"parity/gguf/qwen3_moe_q4_k_m.gguf", 2, true},
    {"parity/gguf/gemma4_q4_0.gguf", 2, true},
    {"parity/gguf/phi3_q5_0.gguf", 2, true},
    {"packed/awq", 2, true},
    {"packed/gptq_v1", 2, true},
    {"packed/compressed_order", 2, true},
    {"packed/fp8_block", 2, true},
});

/// The keys of a request that constrain it, and a POSIX pattern for all that they allow.
struct Constraint {
  const char* name;
  std::optional<std::string> Request::* key;
  const char* text;
  const char* pattern;
};

constexpr auto kConstraints = std::to_array<Constraint>({
    {"no constraint", nullptr, "", ""},
    {"a regex", &Request::regex, "[a-f]{3}-[0-9]{3}", "[a-f]{3}-[0-9]{3}"},
    {"a grammar", &Request::grammar, R"gbnf(root ::= "(" [xy] [xy] ("ab" | "cd") ")")gbnf",
     R"(\([xy]{2}(ab|cd)\))"},
    {"a schema", &Request::json_schema, R"({"enum": ["north", "south", 1234]})",
     R"("north"|"south"|1234)"},
});

constexpr int kRoomyCache = 1024;
/// Room for any one request, and not for all of them.
constexpr int kTightCache = 80;
constexpr int kReplyTokens = 14;

struct Combination {
  Fixture fixture;
  Constraint constraint;
  int gpus = 0;  ///< 0 is the CPU.
  EngineOptions options;

  [[nodiscard]] std::filesystem::path model() const { return test_data() / fixture.path; }

  [[nodiscard]] std::string describe() const {
    return fmt::format(
        "{} on {} with {}; quantize '{}', kv_dtype {}, kv_tokens {}, steps of {}, draft '{}' of "
        "{}, offload {}",
        fixture.path, options.device, constraint.name, options.quantize, options.kv_dtype,
        options.kv_tokens, options.max_step_tokens, options.draft, options.draft_tokens,
        options.offload);
  }

  /// Words of each refusal that it has earned. With none, it must work.
  [[nodiscard]] std::vector<std::string> refusals() const {
    std::vector<std::string> words;
    if (fixture.is_quantised && !options.quantize.empty()) words.emplace_back("already quantised");
    if (gpus > 1 && options.offload) words.emplace_back("offload does not work with several GPUs");
    if (gpus > 1 && fixture.query_heads % gpus != 0) words.emplace_back("must divide its");
    return words;
  }

  /// For `distance_from`: about twice the most that was measured.
  [[nodiscard]] double tolerance() const {
    const bool has_eight_bit_inputs =
        gpus == 0 && (fixture.is_quantised || !options.quantize.empty());
    if (has_eight_bit_inputs) return 0.2;
    return options.kv_dtype == "int8" ? 0.06 : 0.015;
  }

  /// The same arithmetic, with none of what should only change speed or memory.
  [[nodiscard]] EngineOptions plain_options() const {
    return {.device = options.device,
            .max_batch = 1,
            .kv_tokens = kRoomyCache,
            .prefix_cache = false,
            .max_step_tokens = 128,
            .reproducible = true,
            .quantize = options.quantize,
            .kv_dtype = options.kv_dtype};
  }
};

template <typename Values>
auto one_of(Random& random, const Values& values) {
  return values[random.between(0, static_cast<int>(values.size()) - 1)];
}

Combination draw_combination(Random& random, int most_gpus) {
  Combination drawn{.fixture = one_of(random, kFixtures),
                    .constraint = one_of(random, kConstraints),
                    .gpus = std::min(most_gpus, one_of(random, std::array{1, 1, 1, 1, 2, 2, 2, 4})),
                    .options = {.max_batch = 4, .reproducible = true}};
  EngineOptions& options = drawn.options;
  options.device = drawn.gpus == 0 ? "cpu" : first_gpus(drawn.gpus);
  if (random.chance(drawn.fixture.is_quantised ? 0.1 : 0.4)) {
    options.quantize = random.chance(0.5) ? "int8" : "int4";
  }
  if (random.chance(0.4)) options.kv_dtype = "int8";
  options.kv_tokens = random.chance(0.5) ? kTightCache : kRoomyCache;
  options.max_step_tokens = one_of(random, std::array{16, 48, 128});
  // A model agrees with itself, and seldom with another.
  options.draft = one_of(random, std::array<std::string, 4>{"", "lookup", drawn.model(),
                                                            test_data() / "parity/tiny_granite"});
  if (!options.draft.empty()) options.draft_tokens = one_of(random, std::array{0, 1, 2, 4});
  options.offload = random.chance(drawn.gpus > 1 ? 0.1 : 0.5);
  return drawn;
}

/// Their prompts start alike and repeat themselves, for the prefix cache and for lookup. The first
/// is longer than the fixtures' windows of 45.
std::vector<Request> draw_requests(Random& random, const Constraint& constraint) {
  const std::vector<Token> phrase = random.tokens(7, 256);
  std::vector<Request> requests;
  for (const int length : {47, 30, 21}) {
    Request& request = requests.emplace_back(
        random.chance(0.5) ? greedy("", kReplyTokens) : nucleus("", kReplyTokens, length));
    std::vector<Token> prompt = random.tokens(length, 256);
    for (int i = 0; i < length; ++i) {
      if (i < 18 || i >= length - 2) prompt[i] = phrase[i % phrase.size()];
    }
    request.prompt = prompt;
    request.logprobs = 0;
    if (constraint.key != nullptr && length != 30) {
      request.*constraint.key = constraint.text;
      request.ignore_eos = false;
      request.stop_token_ids = {0};  // some fixtures name no end-of-sequence token
    }
  }
  return requests;
}

/// Leaves a GPU too little room for the weights.
EngineOptions with_a_budget_to_offload(const Combination& combination) {
  EngineOptions options = combination.options;
  if (!options.offload || combination.gpus == 0) return options;
  const ModelInfo whole = estimate(combination.model(), options).info;
  options.memory_budget = whole.working_bytes + whole.cache_bytes + whole.weight_bytes - 1;
  return options;
}

/// How far a reply's logprobs are from those on the CPU, with nothing rounded but the weights and
/// a 16-bit cache. It is the median, since a near tie between experts moves one token's by any
/// amount.
double distance_from(Engine& exact, const Request& request, const Choice& reply) {
  const Request scoring{.prompt = request.prompt, .continuations = {reply.tokens}};
  std::vector<float> errors = exact.generate(scoring).choices.at(0).logprobs;
  for (size_t i = 0; i < errors.size(); ++i) errors[i] = std::abs(errors[i] - reply.logprobs.at(i));
  std::ranges::sort(errors);
  return errors.at(errors.size() / 2);
}

class Combinations : public DeviceTest {
 protected:
  void SetUp() override {
    // This must come before CUDA starts.
    if (on_cuda()) most_gpus_ = has_gpus(4) ? 4 : (bench::has_cuda_device(1) ? 2 : 1);
    DeviceTest::SetUp();
  }

  void try_one(uint32_t seed) {
    Random random(seed);
    const Combination combination = draw_combination(random, most_gpus_);
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, combination.describe()));
    if (combination.refusals().empty()) {
      expect_plain_results(combination, draw_requests(random, combination.constraint));
    } else {
      expect_refusal(combination);
    }
  }

  std::map<std::string, int64_t> met;  ///< How often each mechanism came into play.

 private:
  void expect_refusal(const Combination& combination) {
    std::vector<::testing::Matcher<std::string>> reasons;
    for (const std::string& words : combination.refusals()) {
      reasons.push_back(::testing::HasSubstr(words));
    }
    EXPECT_THAT([&] { return Engine(combination.model(), combination.options); },
                ::testing::ThrowsMessage<Error>(::testing::AnyOfArray(reasons)));
    ++met["refusals"];
  }

  void expect_plain_results(const Combination& combination, const std::vector<Request>& requests) {
    Engine engine(combination.model(), with_a_budget_to_offload(combination));
    Engine plain(combination.model(), combination.plain_options());
    Engine exact(combination.model(), {.device = "cpu",
                                       .kv_tokens = kRoomyCache,
                                       .quantize = combination.options.quantize,
                                       .activations = "f32"});
    const std::vector<Result> results = engine.generate(requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      ASSERT_FALSE(results[i].error) << results[i].error->what();
      const Choice& reply = results[i].choices.at(0);
      expect_same_bits(results[i], plain.generate(requests[i]));
      EXPECT_LT(distance_from(exact, requests[i], reply), combination.tolerance());
      if (!requests[i].ignore_eos) {
        EXPECT_THAT(reply.text,
                    ::testing::MatchesRegex(fmt::format("({})", combination.constraint.pattern)));
      }
    }
    const Statistics statistics = engine.statistics();
    EXPECT_EQ(statistics.kv_tokens_in_use, 0);
    met["accepted drafts"] += statistics.accepted_tokens;
    met["rejected drafts"] += statistics.drafted_tokens - statistics.accepted_tokens;
    met["cached tokens"] += statistics.cached_tokens;
    met["preemptions"] += statistics.preemptions;
    if (on_cuda()) met["offloaded bytes"] += static_cast<int64_t>(engine.info().offloaded_bytes);
  }

  int most_gpus_ = 0;
};

TEST_P(Combinations, GiveThePlainResultsOrAreRefusedByName) {
  const int draws = (on_cuda() || kSanitized ? 12 : 150) * (is_set("CRIA_SLOW_TESTS") ? 10 : 1);
  for (int seed = 0; seed < draws; ++seed) try_one(seed);
  for (const auto& [mechanism, count] : met) EXPECT_GT(count, 0) << mechanism;
}

CRIA_ON_BOTH_DEVICES(Combinations);

}  // namespace
}  // namespace cria::testing
