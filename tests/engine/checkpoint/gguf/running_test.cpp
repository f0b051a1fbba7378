// A GGUF file goes wherever a folder does.

#include "cria/estimate.h"
#include "cria/json.h"
#include "cria/tokenizer.h"
#include "engine/base/preview_mark.h"
#include "tests/engine/engine_test.h"
#include "tests/support/gguf_editor.h"

namespace cria::testing {
namespace {

constexpr const char* kQwenFolder = CRIA_TEST_DATA "/parity/tiny_qwen2";
constexpr const char* kQwenGguf = CRIA_TEST_DATA "/parity/gguf/tiny_qwen2.gguf";

TEST(GgufRuns, AsATokenizer) {
  const std::string text = "Zürich, 東京";
  EXPECT_EQ(Tokenizer(kQwenGguf).tokenize(text), Tokenizer(kQwenFolder).tokenize(text));
}

TEST(GgufRuns, AsADraft) {
  const Request request = greedy("Once upon a time,", 16);
  const Result expected = Engine(kQwenFolder, {.device = "cpu"}).generate(request);
  Engine engine(kQwenFolder, {.device = "cpu", .draft = kQwenGguf, .draft_tokens = 3});
  EXPECT_EQ(engine.generate(request).choices[0].tokens, expected.choices[0].tokens);
  EXPECT_GT(engine.statistics().accepted_tokens, 8);
}

TEST(GgufRuns, AsADraftThoughItIsQuantisedAndHasMoreSpecialTokens) {
  constexpr int kControl = 3;
  const TempFolder folder;
  GgufEditor file(CRIA_TEST_DATA "/parity/gguf/llama_q4_k_m.gguf");
  folder.write("draft.gguf", file.set_token(255, "<|fim_prefix|>", kControl).contents());
  Engine engine(kQwenFolder,
                {.device = "cpu", .dtype = "bf16", .draft = folder.path() / "draft.gguf"});
  EXPECT_EQ(engine.generate(greedy("Once", 4)).choices[0].tokens.size(), 4);
}

TEST(Previews, ServeEstimatesAndTokenizersButNoEngine) {
  const TempFolder folder;
  std::filesystem::copy(kQwenFolder, folder.path());
  std::filesystem::copy(kQwenGguf, folder.path() / "model.gguf");
  folder.write(kPreviewMark, "");
  const auto is_refused = fails_with(ErrorCode::not_found, "hub::resolve");
  for (const std::filesystem::path& preview : {folder.path(), folder.path() / "model.gguf"}) {
    const EngineOptions drafting{.device = "cpu", .draft = preview};
    EXPECT_THAT([&] { return Engine(preview, {.device = "cpu"}); }, is_refused);
    EXPECT_THAT([&] { return Engine(kQwenFolder, drafting); }, is_refused);
    EXPECT_TRUE(estimate(preview, drafting).fits);
    EXPECT_EQ(Tokenizer(preview).tokenize("Hi"), Tokenizer(kQwenFolder).tokenize("Hi"));
  }
}

TEST(GgufRuns, WithoutTheTokensThatItSuppresses) {
  const auto first_token = [](const std::filesystem::path& model) {
    return Engine(model, {.device = "cpu"}).generate(greedy("Once", 1)).choices[0].tokens.at(0);
  };
  const Token usual = first_token(kQwenGguf);
  const TempFolder folder;
  GgufEditor file(kQwenGguf);
  file.set("tokenizer.ggml.suppress_tokens", std::vector{usual});
  folder.write("stated.gguf", file.contents());
  EXPECT_NE(first_token(folder.path() / "stated.gguf"), usual);
}

TEST(GgufRuns, WithTheWindowOfPenaltiesThatItStates) {
  const TempFolder folder;
  GgufEditor file(kQwenGguf);
  file.set("general.sampling.penalty_repeat", 9.0F).set("general.sampling.penalty_last_n", 2);
  folder.write("stated.gguf", file.contents());
  const auto tokens_of = [](const std::filesystem::path& model, const SamplingOptions& sampling) {
    Request request = greedy("Once upon a time,", 32);
    request.sampling = sampling;
    request.sampling.temperature = 0;
    return Engine(model, {.device = "cpu"}).generate(request).choices[0].tokens;
  };
  const std::vector<Token> stated = tokens_of(folder.path() / "stated.gguf", {});
  EXPECT_EQ(stated, tokens_of(kQwenGguf, {.repetition_penalty = 9, .penalty_window = 2}));
  const std::vector<Token> unbounded = tokens_of(kQwenGguf, {.repetition_penalty = 9});
  EXPECT_NE(stated, unbounded);
  EXPECT_EQ(tokens_of(folder.path() / "stated.gguf", {.penalty_window = 0}), unbounded);
  EXPECT_THAT(json::format(Engine(folder.path() / "stated.gguf", {.device = "cpu"}).info()),
              ::testing::HasSubstr(R"("penalty_window":2)"));
}

}  // namespace
}  // namespace cria::testing
