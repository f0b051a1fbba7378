// A preview has the weights' headers and sizes, and nothing more of them is fetched or kept.

#include <cstring>

#include "engine/base/preview_mark.h"
#include "tests/engine/hub/hub_fixture.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;

std::string little_endian(uint64_t number, size_t bytes) {
  std::string text(bytes, '\0');
  std::memcpy(text.data(), &number, bytes);
  return text;
}

/// `header`, then zeros up to `size`.
std::string hollow(std::string header, size_t size) {
  header.resize(size);
  return header;
}

class HubPreview : public HubFixture {
 protected:
  HubPreview() { server.files[kWeightsFile] = {header + weights(), "opaque-weights"}; }

  void expect_hollow_weights() {
    const hub::Preview preview = hub::preview(kModel, {.retries = 1});
    EXPECT_TRUE(read_file(preview.path / kWeightsFile) == hollow(header, size));
    EXPECT_EQ(preview.download_bytes, size);
    EXPECT_TRUE(fs::exists(preview.path / kPreviewMark));
  }

  const std::string header = little_endian(12, 8) + R"({"a": "bcd"})";
  const size_t size = header.size() + weights().size();
};

TEST_F(HubPreview, HasTheSmallFilesAndTheHeaderUntilItEnds) {
  fs::path folder;
  {
    const hub::Preview preview = hub::preview(kModel);
    folder = preview.path;
    EXPECT_EQ(read_file(folder / "tokenizer.json"), "tokens");
    EXPECT_THAT(weight_ranges(), ElementsAre("bytes=0-7", "bytes=8-19"));
  }
  EXPECT_FALSE(fs::exists(folder));
  expect_hollow_weights();
  EXPECT_FALSE(fs::exists(repository / "snapshots" / server.commit / kWeightsFile));

  const fs::path snapshot = hub::resolve(kModel);
  EXPECT_TRUE(read_file(snapshot / kWeightsFile) == header + weights());
  EXPECT_EQ(hub::preview(kModel).path, snapshot);
  EXPECT_EQ(hub::preview(kModel).download_bytes, 0);
  EXPECT_FALSE(fs::exists(snapshot / kPreviewMark));
}

TEST_F(HubPreview, LeavesTheRevisionAtACommitThatCanRun) {
  const fs::path old = hub::resolve(kModel);
  server.commit = std::string(40, 'b');
  server.files[kWeightsFile].etag = "opaque-retrained";
  expect_hollow_weights();
  EXPECT_EQ(read_file(repository / "refs/main"), old.filename());
}

TEST_F(HubPreview, CopesWithStorageBreaksAndServersThatIgnoreRanges) {
  server.faults[kWeightsFile] = {{.ignore_range = true}, {.ignore_range = true}};
  expect_hollow_weights();
  server.take_requests();
  server.faults[kWeightsFile] = {{.status = 503}, {}, {.cut_after = 5}};
  expect_hollow_weights();
  EXPECT_THAT(weight_ranges(), ElementsAre("bytes=0-7", "bytes=0-7", "bytes=8-19", "bytes=13-19"));

  MockHub storage;
  storage.files = server.files;
  server.storage_url = storage.url();
  expect_hollow_weights();
}

TEST_F(HubPreview, OfAGgufHasItsHeaderAndRopesDivisors) {
  constexpr size_t kFetched = 1 << 20;
  constexpr size_t kMatrixBytes = 3 << 20;
  const auto record = [](const std::string& name, uint64_t floats, uint64_t offset) {
    return little_endian(name.size(), 8) + name + little_endian(1, 4) + little_endian(floats, 8) +
           little_endian(0, 4) + little_endian(offset, 8);
  };
  std::string file = "GGUF" + little_endian(3, 4) + little_endian(2, 8) + little_endian(0, 8) +
                     record("output.weight", kMatrixBytes / 4, 0) +
                     record("rope_freqs.weight", 2, kMatrixBytes);
  file = hollow(file, 128) + std::string(kMatrixBytes, 'w') + "divisors";
  server.files = {{"sub/m-Q8_0.gguf", {file, "opaque-gguf"}}};

  for (const char* name : {"owner/model:Q8_0", kModel}) {
    const hub::Preview preview = hub::preview(name);
    EXPECT_TRUE(read_file(preview.path) ==
                hollow(file.substr(0, kFetched), file.size() - 8) + "divisors");
    EXPECT_EQ(preview.download_bytes, file.size());
    EXPECT_TRUE(fs::exists(preview.path.parent_path() / kPreviewMark));
  }
  EXPECT_FALSE(fs::exists(repository / "blobs"));

  server.files["sub/m-Q8_0.gguf"].contents.pop_back();
  EXPECT_THAT(
      [] { hub::preview(kModel); },
      ::testing::ThrowsMessage<Error>(::testing::HasSubstr("m-Q8_0.gguf: the file is cut")));
}

}  // namespace
}  // namespace cria::testing
