// Which GGUF file a name means, and that only it is downloaded.

#include "tests/engine/hub/hub_fixture.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class HubGguf : public HubFixture {
 protected:
  HubGguf() {
    offer({"README.md", "m-BF16.gguf", "m-F16.gguf", "m-IQ4_XS.gguf", "m-Q4_K_M.gguf",
           "m-Q4_K_S.gguf", "m-Q8_0.gguf", "mmproj-F16.gguf"});
  }

  /// Each file holds its own name.
  void offer(const std::vector<std::string>& names) {
    server.files.clear();
    for (const std::string& name : names) {
      server.files[name] = {name, "opaque-" + std::to_string(std::hash<std::string>()(name))};
    }
  }

  static std::string fetched(const std::string& tag) {
    return read_file(hub::resolve(kModel + tag));
  }

  /// The files that were sent since the requests were last taken.
  std::vector<std::string> downloads() {
    std::vector<std::string> names;
    for (const MockHub::Seen& seen : server.take_requests()) {
      if (seen.method != "GET" || seen.target.starts_with("/api/")) continue;
      names.push_back(fs::path(seen.target).filename());
    }
    return names;
  }
};

TEST_F(HubGguf, DownloadsOnlyTheTaggedFileIntoHuggingfaceHubsLayout) {
  const fs::path file = hub::resolve("owner/model:Q4_K_S");
  EXPECT_EQ(file, repository / "snapshots" / server.commit / "m-Q4_K_S.gguf");
  EXPECT_EQ(fs::read_symlink(file), "../../blobs/" + server.files["m-Q4_K_S.gguf"].etag);
  EXPECT_EQ(read_file(repository / "refs/main"), server.commit);
  EXPECT_THAT(downloads(), ElementsAre("m-Q4_K_S.gguf"));

  EXPECT_EQ(hub::resolve("owner/model:Q4_K_S"), file);
  EXPECT_EQ(server.take_requests().size(), 1);
  EXPECT_EQ(hub::resolve("owner/model:Q4_K_S", {.revision = server.commit}), file);
  EXPECT_THAT(server.take_requests(), IsEmpty());
  EXPECT_EQ(read_file(hub::resolve("old-name:Q8_0")), "m-Q8_0.gguf");
}

TEST_F(HubGguf, ATagIsAWholePartOfTheNameInAnyCase) {
  EXPECT_EQ(fetched(":q4_k_m"), "m-Q4_K_M.gguf");
  EXPECT_EQ(fetched(":f16"), "m-F16.gguf");
  EXPECT_EQ(fetched(":m-bf16.GGUF"), "m-BF16.gguf");
  for (const std::string tag : {"Q4_K", "Q4_XS", "Q5_0"}) {
    expect_error("owner/model:" + tag, ErrorCode::not_found, "no GGUF for " + tag);
  }
  offer({"m.q4_0.gguf", "m.q4_0_4_4.gguf", "m_Q6_K.gguf", "m-Q2_K-imat.gguf", "m-Q6_K-imat.gguf"});
  EXPECT_EQ(fetched(":Q4_0"), "m.q4_0.gguf");
  EXPECT_EQ(fetched(":Q6_K"), "m_Q6_K.gguf");
  EXPECT_EQ(fetched(":Q2_K"), "m-Q2_K-imat.gguf");
}

TEST_F(HubGguf, SeveralModelsOfOneTypeMustBeNamed) {
  offer({"small-Q4_K_M.gguf", "large-Q4_K_M.gguf", "large-Q8_0.gguf"});
  expect_error("owner/model:Q4_K_M", ErrorCode::not_found,
               "these: large-Q4_K_M.gguf, small-Q4_K_M.gguf");
  EXPECT_EQ(fetched(":small-Q4_K_M"), "small-Q4_K_M.gguf");
}

TEST_F(HubGguf, SideFilesAndVariantsDoNotHideAModel) {
  offer({"m-Q8_0.gguf", "m-UD-Q8_0.gguf", "eagle3-m-Q8_0.gguf", "imatrix-Q8_0.gguf"});
  EXPECT_EQ(fetched(":Q8_0"), "m-Q8_0.gguf");
  EXPECT_EQ(fetched(":UD-Q8_0"), "m-UD-Q8_0.gguf");
}

TEST_F(HubGguf, ACachedGgufNeverStandsInForTheSafetensorsBesideIt) {
  offer({"config.json", "tokenizer.json", kWeightsFile, "m-Q4_K_M.gguf"});
  hub::resolve("owner/model:Q4_K_M");
  server.refusal = {.status = 503};
  expect_error(kModel, ErrorCode::download, "503", {.retries = 0});
  set_variable("HF_HUB_OFFLINE", "1");
  expect_error(kModel, ErrorCode::not_found, "complete in the cache");
}

TEST_F(HubGguf, ASplitFileComesWithAllItsParts) {
  const std::string stem = "Q8_0/m-Q8_0-0000";
  offer({stem + "1-of-00002.gguf", "m-F16.gguf", "m-F16-00001-of-00002.gguf"});
  expect_error("owner/model:Q8_0", ErrorCode::not_found, "has no " + stem + "2-of-00002.gguf");
  EXPECT_THAT(downloads(), IsEmpty());
  EXPECT_EQ(fetched(":F16"), "m-F16.gguf") << "a whole file goes before its parts";

  offer({stem + "1-of-00002.gguf", stem + "2-of-00002.gguf"});
  const fs::path first = hub::resolve("owner/model:Q8_0");
  EXPECT_EQ(read_file(first), stem + "1-of-00002.gguf");
  const fs::path second = first.parent_path() / "m-Q8_0-00002-of-00002.gguf";
  EXPECT_EQ(read_file(second), stem + "2-of-00002.gguf");

  fs::remove(second);
  set_variable("HF_HUB_OFFLINE", "1");
  expect_error("owner/model:Q8_0", ErrorCode::not_found, "is not complete in the cache");
}

TEST_F(HubGguf, WithoutATagItIsQ4KMThenQ80ThenAList) {
  EXPECT_EQ(fetched(":Q8_0"), "m-Q8_0.gguf");
  EXPECT_EQ(fetched(""), "m-Q4_K_M.gguf");
  EXPECT_THAT(downloads(), ElementsAre("m-Q8_0.gguf", "m-Q4_K_M.gguf"));
  EXPECT_EQ(fetched(""), "m-Q4_K_M.gguf");
  EXPECT_EQ(server.take_requests().size(), 1);

  fs::remove_all(repository);
  server.files.erase("m-Q4_K_M.gguf");
  server.sends_error_codes = false;
  EXPECT_EQ(fetched(""), "m-Q8_0.gguf");

  fs::remove_all(repository);
  server.files.erase("m-Q8_0.gguf");
  expect_error(kModel, ErrorCode::not_found,
               "these: m-BF16.gguf, m-F16.gguf, m-IQ4_XS.gguf, m-Q4_K_S.gguf");
}

TEST_F(HubGguf, OnlySafetensorsKeepAnUntaggedNameFromTheGgufs) {
  offer({"config.json", "m-Q4_K_M.gguf"});
  EXPECT_EQ(read_file(hub::resolve(kModel, {.weights = false})), "m-Q4_K_M.gguf");
  fs::remove_all(repository);
  EXPECT_EQ(fetched(""), "m-Q4_K_M.gguf");

  fs::remove_all(repository);
  offer({"config.json", "tokenizer.json", kWeightsFile, "m-Q4_K_M.gguf"});
  EXPECT_EQ(fetched(":Q4_K_M"), "m-Q4_K_M.gguf");
  EXPECT_EQ(read_file(hub::resolve(kModel) / kWeightsFile), kWeightsFile);
  server.files.erase("m-Q4_K_M.gguf");
  expect_error("owner/model:Q8_0", ErrorCode::not_found, "has no GGUF files");
}

TEST_F(HubGguf, WhatIsCachedRunsWithoutTheHub) {
  hub::resolve("owner/model:Q8_0");
  server.refusal = {.status = 503};
  server.take_requests();
  EXPECT_EQ(fetched(":Q8_0"), "m-Q8_0.gguf");
  EXPECT_EQ(fetched(""), "m-Q8_0.gguf");
  EXPECT_EQ(server.take_requests().size(), 2);

  set_variable("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(fetched(":q8_0"), "m-Q8_0.gguf");
  EXPECT_EQ(fetched(""), "m-Q8_0.gguf");
  expect_error("owner/model:F16", ErrorCode::not_found, "which has m-Q8_0.gguf; unset");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

TEST_F(HubGguf, ANewCommitKeepsTheCachedFilesThatItHasNotChanged) {
  hub::resolve("owner/model:Q8_0");
  hub::resolve("owner/model:F16");
  server.commit = std::string(40, 'b');
  server.files["m-F16.gguf"] = {"fixed", "opaque-fixed"};
  EXPECT_EQ(fetched(":F16"), "fixed");
  EXPECT_EQ(read_file(repository / "refs/main"), server.commit);
  set_variable("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(fetched(":Q8_0"), "m-Q8_0.gguf");
}

TEST_F(HubGguf, RefusalsSayWhatToDo) {
  expect_error("owner/mdoel:Q8_0", ErrorCode::not_found, "check the spelling");
  expect_error("owner/model:Q8_0", ErrorCode::not_found, "\"v9\"", {.revision = "v9"}, "revision");
  offer({"../outside-Q8_0.gguf", "m-F16.gguf"});
  expect_error("owner/model:Q8_0", ErrorCode::not_found, "these: m-F16.gguf");
  server.commit = "..";
  expect_error("owner/model:F16", ErrorCode::download, "must be a commit");
  server.refusal = {401, "GatedRepo"};
  expect_error("owner/model:F16", ErrorCode::download, "is gated");
}

TEST_F(HubGguf, FilesNeverReachTheNetwork) {
  home.write("m.gguf", "");
  home.write("sha256-1234", "GGUF");
  for (const fs::path& file : {home.path() / "m.gguf", home.path() / "sha256-1234"}) {
    EXPECT_EQ(hub::resolve(file.string()), file);
  }
  expect_error("models/absent.gguf", ErrorCode::not_found, "cannot open the file");
  expect_error("owner/model:", ErrorCode::not_found, "owner/name:Q4_K_M");
  EXPECT_THAT(server.take_requests(), IsEmpty());
}

}  // namespace
}  // namespace cria::testing
