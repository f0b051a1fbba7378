#include <gmock/gmock.h>

#include <array>

#include "tests/support/temp_folder.h"
#include "tests/tokenizer/fixtures.h"
#include "tokenizer/stream_decoder.h"

namespace cria::tokenizer {
namespace {

using cria::testing::TempFolder;
using ::testing::HasSubstr;
using enum ErrorCode;

void expect_one_line(const Error& error) {
  const std::string message = error.what();
  EXPECT_EQ(message.find('\n'), std::string::npos) << message;
  EXPECT_LT(message.size(), 400) << message;
}

void expect_refused(const TempFolder& folder, ErrorCode code, const std::string& cause) {
  try {
    load(folder.path());
    ADD_FAILURE() << "loaded; expected an error with: " << cause;
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), code) << error.what();
    EXPECT_THAT(error.what(), HasSubstr(folder.path().string()));
    EXPECT_THAT(error.what(), HasSubstr(cause));
    expect_one_line(error);
  }
}

void expect_file_refused(const std::string& name, const std::string& contents, ErrorCode code,
                         const std::string& cause) {
  const TempFolder folder;
  folder.write(name, contents);
  expect_refused(folder, code, cause);
}

void expect_patch_refused(const std::string& patch, ErrorCode code, const std::string& cause) {
  expect_file_refused("tokenizer.json", patched_json(patch), code, cause);
}

TEST(TokenizerLoad, ReportsMissingFiles) {
  const TempFolder folder;
  expect_refused(folder, not_found, "neither tokenizer.json nor tokenizer.model");
  std::filesystem::create_symlink("gone", folder.path() / "tokenizer.json");
  expect_refused(folder, not_found, "tokenizer.json: No such file");
}

TEST(TokenizerLoad, UsesTheModelOnlyInPlaceOfAConvertedFileThatItCannotRun) {
  const TempFolder folder;
  folder.write("tokenizer.model", read_fixture("plain.model"));
  folder.write("tokenizer.json", read_fixture("metaspace.json"));
  EXPECT_EQ(load(folder.path())->size(), 400);
  folder.write("tokenizer.json", patched_json(R"({"model":{"type":"Unigram"}})", "metaspace.json"));
  EXPECT_EQ(load(folder.path())->size(), 100);
  folder.write("tokenizer.json", patched_json(R"({"model":{"merges":[1]}})", "metaspace.json"));
  expect_refused(folder, invalid_checkpoint, "merges[0]");
  folder.write("tokenizer.json", patched_json(R"({"normalizer":{"type":"Lowercase"}})"));
  expect_refused(folder, unsupported, "Lowercase");
}

TEST(TokenizerLoad, TakesBosAndEosFromTheConfig) {
  const TempFolder folder;
  folder.write("tokenizer.model", read_fixture("llama.model"));
  const auto markers_with = [&](const char* config) {
    folder.write("tokenizer_config.json", config);
    return load(folder.path())->encode("", true);
  };
  EXPECT_EQ(markers_with(R"({"add_bos_token":null})"), Ids({1}));
  EXPECT_EQ(markers_with(R"({"add_bos_token":false})"), Ids());
  EXPECT_EQ(markers_with(R"({"add_eos_token":true})"), Ids({1, 2}));
  EXPECT_EQ(load(folder.path())->encode("", false), Ids());

  folder.write("tokenizer_config.json", R"({"add_bos_token":"yes"})");
  expect_refused(folder, invalid_checkpoint,
                 "tokenizer_config.json: add_bos_token must be true or false");
}

TEST(TokenizerLoad, RefusesADamagedTekkenFile) {
  const std::pair<const char*, const char*> patches[] = {
      {R"({"config":{"default_vocab_size":403}})", "default_vocab_size"},
      {R"({"config":{"default_vocab_size":279}})", "no room for every byte"},
      {R"({"config":{"default_num_special_tokens":19}})", "too small"},
      {R"({"config":{"default_num_special_tokens":2000000000}})", "default_num_special_tokens"},
      {R"({"special_tokens":[{"rank":24,"token_str":"a"}]})", "special_tokens[0].rank"}};
  for (const auto& [patch, cause] : patches) {
    expect_file_refused("tekken.json", patched_json(patch, "tekken.json"), invalid_checkpoint,
                        cause);
  }
  for (const auto& [bytes, cause] : {std::pair{"A-==", "must be base64"}, {"====", "is empty"}}) {
    std::string file = read_fixture("tekken.json");
    file.replace(file.find("AA=="), 4, bytes);
    expect_file_refused("tekken.json", file, invalid_checkpoint, cause);
  }
}

TEST(TokenizerLoad, NamesAComponentThatItLacks) {
  const std::pair<const char*, const char*> patches[] = {
      {R"({"model":{"type":"WordPiece"}})", "WordPiece"},
      {R"({"model":{"dropout":0.1}})", "dropout"},
      {R"({"model":{"end_of_word_suffix":"</w>"}})", "end_of_word_suffix"},
      {R"({"model":{"continuing_subword_prefix":"##"}})", "continuing_subword_prefix"},
      {R"({"normalizer":{"type":"Sequence","normalizers":[{"type":"Strip"}]}})", "Strip"},
      {R"({"pre_tokenizer":{"type":"Whitespace"}})", "Whitespace"},
      {R"({"pre_tokenizer":{"type":"Digits","individual_digits":true}})",
       "pre_tokenizer without ByteLevel"},
      {R"({"post_processor":{"type":"RobertaProcessing"}})", "RobertaProcessing"},
      {R"({"post_processor":{"type":"TemplateProcessing","single":[]}})", "exactly once"},
      {R"({"decoder":{"type":"CTC"}})", "CTC"},
      {R"({"decoder":null})", "without a decoder"},
      {R"({"decoder":{"type":"Fuse"}})", "decoder without ByteLevel"}};
  for (const auto& [patch, cause] : patches) expect_patch_refused(patch, unsupported, cause);
  expect_patch_refused(R"({"decoder":{"type":"\n)" + std::string(999, 'x') + R"("}})", unsupported,
                       R"("\nxxx)");
}

TEST(TokenizerLoad, NamesWhatItLacksInAConvertedFile) {
  const std::pair<const char*, const char*> patches[] = {
      {R"({"model":{"type":"Unigram"}})", "Unigram"},
      {R"({"normalizer":{"type":"Precompiled"}})", "Precompiled"},
      {R"({"pre_tokenizer":{"prepend_scheme":"last"}})", R"(prepend_scheme "last")"},
      {R"({"decoder":{"decoders":[{"type":"Fuse"},{"type":"Replace"}]}})",
       R"("Replace" after Fuse)"},
      {R"({"decoder":{"decoders":[{"type":"Fuse"},
           {"type":"Strip","content":" ","start":0,"stop":1}]}})",
       "Strip"}};
  for (const auto& [patch, cause] : patches) {
    expect_file_refused("tokenizer.json", patched_json(patch, "metaspace.json"), unsupported,
                        cause);
  }
}

TEST(TokenizerLoad, RefusesStepsThatMultiplyTheText) {
  const std::string doubling = R"({"type":"Replace","pattern":{"String":"a"},"content":"aa"})";
  std::string list = doubling;
  for (int i = 0; i < 40; ++i) list += "," + doubling;
  expect_patch_refused(R"({"normalizer":{"type":"Sequence","normalizers":[)" + list + "]}}",
                       unsupported, "times as long");
  expect_patch_refused(R"({"decoder":{"type":"Sequence","decoders":[)" + list + "]}}", unsupported,
                       "times as long");
}

TEST(TokenizerLoad, RefusesAnAddedTokenThatWouldMakeMatchingQuadratic) {
  expect_patch_refused(R"({"added_tokens":[{"id":0,"content":")" + std::string(1025, 'a') + "\"}]}",
                       unsupported, "over 1024 bytes");
}

TEST(TokenizerLoad, NamesADamagedFileBesideTheTokenizer) {
  const std::array<const char*, 3> cases[] = {
      {"tokenizer_config.json", R"({"added_tokens_decoder":{"x":{"content":"a"}}})", "an id"},
      {"tokenizer_config.json", R"({"bos_token":{}})", "bos_token.content is missing"},
      {"special_tokens_map.json", R"({"additional_special_tokens":[1]})", "must be a JSON object"},
      {"added_tokens.json", R"({"<x>":-1})", "must be an id"}};
  for (const auto& [name, contents, cause] : cases) {
    const TempFolder folder;
    folder.write("tokenizer.model", read_fixture("plain.model"));
    folder.write(name, contents);
    expect_refused(folder, invalid_checkpoint, std::string(name) + ": ");
    expect_refused(folder, invalid_checkpoint, cause);
  }
}

TEST(TokenizerLoad, NamesThePlaceOfADamagedValue) {
  const std::pair<const char*, const char*> patches[] = {
      {"[]", "tokenizer.json: the top level must be a JSON object"},
      {R"({"model":{"vocab":null}})", "model.vocab is missing"},
      {R"({"model":{"vocab":{"A":2000000000}}})", "model.vocab.A must be an id"},
      {R"({"model":{"vocab":{"A":4294967330}}})", "must be an id"},
      {R"({"model":{"vocab":{"A":-1}}})", "must be an id"},
      {R"({"model":{"vocab":{"A":0}}})", "repeats the id 0"},
      {R"({"model":{"merges":["h e","a b c"]}})", "model.merges[1] must be two tokens"},
      {R"({"model":{"merges":[["a"]]}})", "model.merges[0] must be two tokens"},
      {R"({"model":{"merges":["Q Z"]}})", R"(needs "QZ")"},
      {R"({"model":{"vocab":{"Q":null},"unk_token":"<none>"}})", "unk_token is not in the"},
      {R"({"added_tokens":[{"id":2000000000,"content":"x"}]})", "added_tokens[0].id must be"},
      {R"({"post_processor":{"type":"TemplateProcessing","single":[{"SpecialToken":{"id":"x"}}],
           "special_tokens":{"x":{"ids":[5000]}}}})",
       "special_tokens.x.ids[0] must be an id"}};
  for (const auto& [patch, cause] : patches) expect_patch_refused(patch, invalid_checkpoint, cause);
}

TEST(TokenizerLoad, RefusesFilesThatAreNotWhatTheirNameSays) {
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    expect_file_refused(name, "", invalid_checkpoint, std::string(name) + ": the file is empty");
    expect_file_refused(name, "version https://git-lfs.github.com/spec/v1\n", invalid_checkpoint,
                        "Git LFS");

    const TempFolder folder;
    folder.write(name, "");
    std::filesystem::resize_file(folder.path() / name, 1 << 30);
    expect_refused(folder, invalid_checkpoint, "larger than 128 MiB");
  }
  expect_file_refused("tokenizer.json", "<html>", invalid_checkpoint, "invalid JSON at byte 0");
  expect_file_refused("tokenizer.json", "[1e999]", invalid_checkpoint, "out of range");
  expect_file_refused("tokenizer.json", std::string(1 << 20, '['), invalid_checkpoint,
                      "nests deeper");
  expect_file_refused("tokenizer.model", "<html>", invalid_checkpoint, "not a sentencepiece model");
  expect_file_refused("tokenizer.model", "IQ== 0\nIg== 1\n", unsupported, "tiktoken");
}

TEST(TokenizerLoad, NamesWhatIsWrongWithAVocabAndItsMerges) {
  const TempFolder folder;
  folder.write("vocab.json", R"({"a": 0, "b": 1})");
  expect_refused(folder, not_found, "merges.txt");
  folder.write("merges.txt", "#version: 0.2\r\na b\r\n");
  folder.write("config.json", R"({"model_type": "gpt2"})");
  expect_refused(folder, invalid_checkpoint, R"(needs "ab")");
  folder.write("tokenizer_config.json", R"({"tokenizer_class": "CLIPTokenizer"})");
  expect_refused(folder, unsupported, "CLIPTokenizer");
}

TEST(TokenizerLoad, RefusesASentencePieceModelThatItsLibraryWould) {
  const auto changed = [](const std::string& from, const std::string& to) {
    std::string model = read_fixture("unigram.model");
    return model.replace(model.find(from), from.size(), to);
  };
  expect_file_refused("tokenizer.model", changed("<t>", "<u>"), invalid_checkpoint, "given twice");
  // A piece's kind is its field 3, and 2 is the unknown one's.
  expect_file_refused("tokenizer.model", changed("\x18\x02", "\x18\x03"), invalid_checkpoint,
                      "one unknown piece");
}

TEST(TokenizerLoad, DamagedRulesAreRefusedOrHarmless) {
  const std::string model = read_fixture("ruled_bpe.model");
  int refused = 0;
  // The rules follow the normalizer's name. An odd stride reaches every byte of the trie's cells.
  for (size_t at = model.rfind("user_defined"); at < model.size(); at += 3) {
    std::string damaged = model;
    damaged[at] = static_cast<char>(~damaged[at]);
    try {
      EXPECT_GT(load_file("tokenizer.model", damaged)->encode("SHE'S ½ e\u0301\t<", false).size(),
                0);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), invalid_checkpoint) << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, 0);
}

TEST(TokenizerLoad, RefusesTruncatedFilesInSilence) {
  ::testing::internal::CaptureStderr();
  const std::string text = patched_json("{}");
  for (size_t size = 1; size < text.size(); size += 97) {
    expect_file_refused("tokenizer.json", text.substr(0, size), invalid_checkpoint, "ends early");
  }
  // Every length, since a protobuf that is cut between two fields is still well formed.
  const std::string model = read_fixture("plain.model");
  for (size_t size = 1; size < model.size(); ++size) {
    expect_file_refused("tokenizer.model", model.substr(0, size), invalid_checkpoint, "truncated");
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

TEST(TokenizerLoad, AnyValueOfAnotherTypeIsRefusedOrHarmless) {
  int refused = 0;
  for (const char* value : {"null", "1e30", R"("")", "[[]]", "{}"}) {
    for (const std::string& file : with_each_value_replaced("Llama3", value)) {
      try {
        const auto tokenizer = load_file("tokenizer.json", file);
        EXPECT_EQ(decode(*tokenizer, tokenizer->encode("the herd 123", false)), "the herd 123");
      } catch (const Error& error) {
        expect_one_line(error);
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace cria::tokenizer
