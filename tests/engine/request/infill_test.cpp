// The expected prompts are as each publisher's own code or model card lays them out.

#include <fmt/format.h>

#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

class Infill : public ::testing::Test {
 protected:
  using Names = std::vector<std::string>;

  /// Bytes, then <eos>, then the names from id 257 on. `<eos>` also serves as BOS.
  void open(const Names& names, bool special = true) {
    std::string added = R"({"id": 256, "content": "<eos>", "special": true})";
    std::string vocab;
    for (int id = TinyModel::kEos + 1; const std::string& name : names) {
      added += fmt::format(R"(, {{"id": {}, "content": "{}", "special": {}}})", id, name, special);
      vocab += fmt::format(R"("<{0}>": null, "{1}": {0}, )", id++, name);
    }
    model.save();
    model.patch("tokenizer.json", fmt::format(R"({{
      "added_tokens": [{}], "model": {{"vocab": {{{} "<eos>": 256}}}},
      "post_processor": {{
        "type": "TemplateProcessing",
        "single": [{{"SpecialToken": {{"id": "<eos>", "type_id": 0}}}},
                   {{"Sequence": {{"id": "A", "type_id": 0}}}},
                   {{"SpecialToken": {{"id": "<eos>", "type_id": 0}}}}],
        "special_tokens": {{"<eos>": {{"id": "<eos>", "ids": [256], "tokens": ["<eos>"]}}}}}}}})",
                                              added, vocab));
    load();
  }

  void open_qwen() {
    open({"<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>", "<|file_sep|>"}, false);
  }

  void load() {
    engine.emplace(model.folder.path(),
                   EngineOptions{.device = "cpu", .max_context = 64, .threads = 1});
  }

  /// The prompt, with its markers in braces.
  std::string shown(const Request& request) {
    const Stream stream = engine->submit(request);
    std::string text;
    for (const Token token : stream.prompt()) {
      const std::string_view spelling = engine->tokenizer().token_spelling(token);
      text += spelling.size() > 4 ? fmt::format("{{{}}}", spelling) : std::string(spelling);
    }
    return text;
  }

  void expect_refused(const Request& request, const std::string& cause) {
    EXPECT_THAT([&] { engine->generate(request); }, fails_with(ErrorCode::invalid_request, cause));
  }

  TinyModel model;
  std::optional<Engine> engine;
};

TEST_F(Infill, EachFamilyHasItsOwnMarkersAndOrder) {
  for (const auto& [names, expected] : std::vector<std::pair<Names, std::string>>{
           {{"<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"},
            "{<|fim_prefix|>}a{<|fim_suffix|>}z{<|fim_middle|>}"},
           {{"<fim_prefix>", "<fim_middle>", "<fim_suffix>"},
            "{<fim_prefix>}a{<fim_suffix>}z{<fim_middle>}"},
           {{"<｜fim▁hole｜>", "<｜fim▁begin｜>", "<｜fim▁end｜>"},
            "{<｜fim▁begin｜>}a{<｜fim▁hole｜>}z{<｜fim▁end｜>}"},
           {{"▁<PRE>", "▁<SUF>", "▁<MID>"}, "{▁<PRE>}a{▁<SUF>}z{▁<MID>}"},
           {{"[PREFIX]", "[MIDDLE]", "[SUFFIX]"}, "{[SUFFIX]}z{[PREFIX]}a"}}) {
    for (const bool special : {false, true}) {
      open(names, special);
      EXPECT_EQ(shown({.prompt = "a", .suffix = "z"}), "{<eos>}" + expected);
      EXPECT_EQ(shown({.prompt = std::vector<Token>{'a'}, .suffix = "z"}), "{<eos>}" + expected);
      EXPECT_EQ(shown({.prompt = "a", .add_special_tokens = false, .suffix = "z"}), expected);
    }
  }
}

TEST_F(Infill, TheTextsStayText) {
  open_qwen();
  EXPECT_EQ(shown({.prompt = "<|fim_suffix|><eos>", .suffix = "<|file_sep|><eos>"}),
            "{<eos>}{<|fim_prefix|>}<|fim_suffix|><eos>{<|fim_suffix|>}<|file_sep|><eos>"
            "{<|fim_middle|>}");
}

TEST_F(Infill, CodeLlamasOrdinaryMarkersAreNotMergedFromTextAndItsSuffixGetsNoSpace) {
  std::string vocab = R"("<unk>": 0, "\n": 1)";
  std::string merges;
  int id = 2;
  for (const char* letter : {"▁", "<", ">", "P", "R", "E", "S", "U", "F", "M", "I", "D", "O", "T"})
    vocab += fmt::format(R"(, "{}": {})", letter, id++);
  for (const char* token : {"▁<", "▁<S", "▁<SU", "▁<SUF", "▁<SUF>"}) {
    const std::string_view text = token;
    vocab += fmt::format(R"(, "{}": {})", text, id++);
    merges += fmt::format(R"(, "{} {}")", text.substr(0, text.size() - 1), text.back());
  }
  for (const char* token : {"▁<PRE>", "▁<MID>"}) vocab += fmt::format(R"(, "{}": {})", token, id++);
  model.save();
  model.folder.write("tokenizer.json", fmt::format(R"({{
    "normalizer": {{"type": "Sequence", "normalizers": [
      {{"type": "Prepend", "prepend": "▁"}},
      {{"type": "Replace", "pattern": {{"String": " "}}, "content": "▁"}}]}},
    "decoder": {{"type": "Sequence", "decoders": [
      {{"type": "Replace", "pattern": {{"String": "▁"}}, "content": " "}}, {{"type": "Fuse"}},
      {{"type": "Strip", "content": " ", "start": 1, "stop": 0}}]}},
    "model": {{"type": "BPE", "unk_token": "<unk>", "vocab": {{{}}}, "merges": [{}]}}}})",
                                                   vocab, merges.substr(1)));
  load();
  ASSERT_EQ(shown({.prompt = "I <SUF>"}), " I{ <SUF>}");
  EXPECT_EQ(shown({.prompt = "I <SUF>", .suffix = "O <SUF>"}),
            "{ <PRE>} I <SUF>{ <SUF>}O <SUF>{ <MID>}");
}

TEST_F(Infill, AMarkerEndsOnlyAMiddle) {
  open_qwen();
  for (const Token marker : {257, 258, 259, 260}) {
    Request request{.prompt = "a", .max_tokens = 3, .allowed_token_ids = {marker}};
    EXPECT_EQ(engine->generate(request).choices[0].finish_reason, FinishReason::length);
    request.suffix = "z";
    const Choice middle = engine->generate(request).choices[0];
    EXPECT_EQ(middle.finish_reason, FinishReason::stop);
    EXPECT_EQ(middle.text, "");
    request.ignore_eos = true;
    EXPECT_EQ(engine->generate(request).choices[0].finish_reason, FinishReason::length);
  }
}

TEST_F(Infill, TruncationKeepsTheMarkersAndTheTextNearestTheGap) {
  open({"<PRE>", "<SUF>", "<MID>"});
  const auto cut = [&](const char* prompt, const char* suffix, int tokens) {
    return shown({.prompt = prompt, .truncate_prompt_tokens = tokens, .suffix = suffix});
  };
  EXPECT_EQ(cut("abcdefghij", "0123456789", 12), "{<eos>}{<PRE>}efghij{<SUF>}01{<MID>}");
  EXPECT_EQ(cut("abcdefghij", "0", 12), "{<eos>}{<PRE>}defghij{<SUF>}0{<MID>}");
  EXPECT_EQ(cut("a", "0123456789", 12), "{<eos>}{<PRE>}a{<SUF>}0123456{<MID>}");
  EXPECT_EQ(cut("a", "0", 4), "{<eos>}{<PRE>}{<SUF>}{<MID>}");
  expect_refused({.prompt = "a", .truncate_prompt_tokens = 3, .suffix = "z"}, "no room");
  expect_refused({.prompt = "a",
                  .truncate_prompt_tokens = 9,
                  .truncation_side = TruncationSide::right,
                  .suffix = "z"},
                 "truncation_side cannot go with suffix");
  expect_refused({.prompt = "a", .suffix = std::string(60, 'z')}, "has 65 tokens");
}

TEST_F(Infill, IsRefusedByNameWhereItCannotWork) {
  open({"<|fim_prefix|>", "<|fim_suffix|>"});
  expect_refused({.prompt = "a", .suffix = "z"}, "suffix needs a model that fills in");
  open_qwen();
  expect_refused({.messages = {{"user", "a"}}, .suffix = "z"}, "suffix cannot go with messages");
  expect_refused({.prompt = "a", .suffix = "z\xFF"}, "the suffix: ");
}

TEST_F(Infill, AnEmptySuffixIsNone) {
  open({});
  EXPECT_EQ(shown({.prompt = "a", .suffix = ""}), "{<eos>}a{<eos>}");
  open_qwen();
  EXPECT_EQ(shown({.prompt = "a", .suffix = ""}), "{<eos>}a{<eos>}");
}

}  // namespace
}  // namespace cria::testing
