#include "engine/base/gguf.h"

#include <cstring>

#include "tests/support/errors.h"
#include "tests/support/gguf_editor.h"
#include "tests/support/temp_folder.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;

constexpr const char* kTinyGguf = CRIA_TEST_DATA "/parity/gguf/tiny_gpt2.gguf";

auto is_damaged(const std::string& text) { return fails_with(ErrorCode::invalid_checkpoint, text); }

/// Opens the fixture with `number` written `distance` bytes after the first `marker`.
template <class T>
auto opening_with(std::string_view marker, size_t distance, T number) {
  std::string contents = read_file(kTinyGguf);
  std::memcpy(&contents.at(contents.find(marker) + marker.size() + distance), &number,
              sizeof number);
  return [contents] { return gguf_in_memory(contents); };
}

TEST(GgufFile, ReadsWhatTheConverterWrote) {
  const GgufFile file(kTinyGguf);
  EXPECT_EQ(file.require<std::string_view>("general.architecture"), "gpt2");
  EXPECT_EQ(file.require<int>("gpt2.embedding_length"), 64);
  EXPECT_EQ(file.require<double>("gpt2.attention.layer_norm_epsilon"), 1e-5F);
  EXPECT_THAT(file.require<std::vector<int>>("gpt2.block_count"), ElementsAre(2));
  EXPECT_EQ(file.require<std::vector<std::string_view>>("tokenizer.ggml.tokens").at(2), "#");
  EXPECT_EQ(file.find<int>("absent"), std::nullopt);

  const auto tensor = std::ranges::find(file.tensors(), "blk.1.attn_qkv.weight", &GgufTensor::name);
  ASSERT_NE(tensor, file.tensors().end());
  EXPECT_EQ(tensor->type.name, "F16");
  EXPECT_THAT(tensor->dimensions, ElementsAre(64, 192, 1, 1));
  EXPECT_EQ(tensor->bytes, 64U * 192 * 2);
  EXPECT_EQ(file.tensors().back().offset + file.tensors().back().bytes,
            std::filesystem::file_size(kTinyGguf));
}

TEST(GgufFile, AValueOfAnotherTypeIsRefusedByItsKey) {
  const GgufFile file = GgufEditor(kTinyGguf).set("large", 1U << 31).set("half", 0.5F).open();
  EXPECT_EQ(file.find<int64_t>("large"), int64_t{1} << 31);
  EXPECT_THAT([&] { return file.find<int>("large"); }, is_damaged("\"large\" must be an integer"));
  EXPECT_THAT([&] { return file.find<int>("half"); }, is_damaged("must be an integer"));
  EXPECT_THAT([&] { return file.find<bool>("large"); }, is_damaged("must be true or false"));
  EXPECT_THAT([&] { return file.find<int>("tokenizer.ggml.token_type"); }, is_damaged("must be"));
  EXPECT_THAT([&] { return file.find<std::vector<std::string_view>>("tokenizer.ggml.token_type"); },
              is_damaged("each item is a string"));
  EXPECT_THAT([&] { return file.require<int>("absent"); }, is_damaged("absent is missing"));
}

TEST(GgufFile, FetchesLittleMoreThanALongHeader) {
  const std::vector<std::string> words(100, std::string(30'000, 'a'));
  const std::string contents = GgufEditor(kTinyGguf).set("words", words).contents();
  uint64_t fetched = 0;
  int fetches = 0;
  const GgufFile file("remote", uint64_t{1} << 40, [&](uint64_t offset, std::span<std::byte> out) {
    EXPECT_EQ(offset, fetched);
    fetched += out.size();
    ++fetches;
    contents.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
  });
  EXPECT_EQ(file.require<std::vector<std::string_view>>("words").back(), words.back());
  EXPECT_LE(fetches, 4);
  EXPECT_LT(fetched, contents.size() * 3 / 2);
}

TEST(GgufFile, OtherFormatsAreNamed) {
  const auto opening = [](const std::string& contents) {
    return [contents] { return gguf_in_memory(contents); };
  };
  EXPECT_THAT(opening(""), is_damaged("is empty"));
  EXPECT_THAT(opening("<!DOCTYPE html>"), is_damaged("not a GGUF file"));
  EXPECT_THAT(opening("version https://git-lfs.github.com/spec/v1"), is_damaged("git lfs pull"));
  EXPECT_THAT(opening("tjgg"), fails_with(ErrorCode::unsupported, "GGML"));
  EXPECT_THAT(opening_with("GGUF", 0, 1), fails_with(ErrorCode::unsupported, "version 1"));
  EXPECT_THAT(opening_with("GGUF", 0, 3 << 24), fails_with(ErrorCode::unsupported, "big-endian"));
  EXPECT_NO_THROW(opening_with("GGUF", 0, 2)());
}

TEST(GgufFile, AFileThatIsCutShortAnywhereIsRefused) {
  const std::string contents = read_file(kTinyGguf);
  for (size_t size = 4; size < contents.size(); size += 1 + size / 20) {
    EXPECT_THAT([&] { return gguf_in_memory(contents.substr(0, size)); }, is_damaged("cut short"))
        << size;
  }
  EXPECT_THAT([&] { return gguf_in_memory(contents.substr(0, contents.size() - 1)); },
              is_damaged("download it again"));
}

TEST(GgufFile, CountsAndLengthsAreNotBelieved) {
  for (const uint64_t huge : {uint64_t{1} << 32, uint64_t{1} << 61, ~uint64_t{0}}) {
    EXPECT_THAT(opening_with("GGUF", 4, huge), is_damaged("it claims"));
    EXPECT_THAT(opening_with("GGUF", 12, huge), is_damaged("it claims"));
    EXPECT_THAT(opening_with("general.architecture", 4, huge), is_damaged("inside its header"));
    EXPECT_THAT(opening_with("ggml.tokens", 8, huge), is_damaged("inside its header"));
    EXPECT_THAT(opening_with("ggml.token_type", 8, huge), is_damaged("inside its header"));
  }
  EXPECT_THAT(opening_with("general.architecture", 0, 13), is_damaged("a value of type 13"));
  EXPECT_THAT(opening_with("ggml.tokens", 4, 9), is_damaged("a value of type 9"));
}

TEST(GgufFile, ImpossibleTensorsAreRefused) {
  // After the name come the rank, two dimensions, the type and the offset.
  const std::string_view name = "blk.1.ffn_down.weight";
  EXPECT_THAT(opening_with(name, 0, 5), is_damaged("has 5 dimensions"));
  EXPECT_THAT(opening_with(name, 12, uint64_t{1} << 60), is_damaged("is too large"));
  EXPECT_THAT(opening_with(name, 20, 2), is_damaged("has rows of 56, but Q4_0 has blocks of 32"));
  EXPECT_THAT(opening_with(name, 24, uint64_t{0}), is_damaged("overlaps"));
  EXPECT_THAT(opening_with(name, 24, ~uint64_t{31}), is_damaged("outside the file"));
  EXPECT_THAT([] { return GgufEditor(kTinyGguf).set("general.alignment", 0).open(); },
              is_damaged("not a power of 2"));
}

TEST(GgufFile, RepeatedNamesAreRefused) {
  std::string contents = read_file(kTinyGguf);
  contents.replace(contents.find("blk.1."), 6, "blk.0.");
  EXPECT_THAT([&] { return gguf_in_memory(contents); }, is_damaged("appears twice"));
  contents = GgufEditor(kTinyGguf).set("key_a", 1).set("key_b", 2).contents();
  contents.replace(contents.find("key_b"), 5, "key_a");
  EXPECT_THAT([&] { return gguf_in_memory(contents); }, is_damaged("\"key_a\" appears twice"));
}

}  // namespace
}  // namespace cria::testing
