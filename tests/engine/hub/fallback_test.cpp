// A cached model that can run does, whatever goes wrong with its update.

#include <unistd.h>

#include "tests/engine/hub/hub_fixture.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class HubFallback : public HubFixture {
 protected:
  HubFallback() {
    server.files["m-Q8_0.gguf"] = {"eight", "opaque-eight"};
    options.on_log = [this](std::string_view notice) { notices.emplace_back(notice); };
  }

  void publish_update() {
    server.commit = std::string(40, 'b');
    server.files[kWeightsFile] = {"retrained", "opaque-retrained"};
    server.files["m-Q8_0.gguf"] = {"requantised", "opaque-requantised"};
  }

  /// The Hub answers that many requests, and 429 to the rest.
  void limit_requests(int allowed) {
    server.take_requests();
    server.refusal = {};
    server.on_request = [this, allowed](const MockHub::Seen&) mutable {
      if (allowed-- == 0) server.refusal = {.status = 429};
    };
  }

  /// Resolves as a user who may write to nothing in the cache, other than `writable`.
  fs::path resolve_read_only(const std::string& model, const fs::path& writable = {}) {
    const auto permit = [&](fs::perms permissions) {
      for (const auto& entry : fs::recursive_directory_iterator(home.path())) {
        fs::permissions(entry, entry.path() == writable ? fs::perms::all : permissions);
      }
    };
    fs::permissions(home.path(), fs::perms::all);
    permit(static_cast<fs::perms>(0555));
    // Root may write anywhere.
    const uid_t user = geteuid();
    EXPECT_EQ(seteuid(user == 0 ? 65534 : user), 0);
    fs::path found;
    EXPECT_NO_THROW(found = hub::resolve(model, options));
    EXPECT_EQ(seteuid(user), 0);
    permit(fs::perms::owner_all);
    return found;
  }

  /// Leaves the markers of absent files as release 0.1 and Python write them.
  void empty_markers() const {
    for (const auto& entry : fs::recursive_directory_iterator(repository / ".no_exist")) {
      if (entry.is_regular_file()) fs::resize_file(entry, 0);
    }
  }

  hub::Options options;
  std::vector<std::string> notices;
};

TEST_F(HubFallback, TheHubMayAnswer429AtAnyPointOfAnUpdate) {
  for (const std::string model : {kModel, "owner/model:Q8_0"}) {
    const auto published = std::pair(server.commit, server.files);
    // Until there are enough for the update.
    for (int allowed = 0;; ++allowed) {
      SCOPED_TRACE(model + " with " + std::to_string(allowed));
      fs::remove_all(repository);
      std::tie(server.commit, server.files) = published;
      limit_requests(1000);
      const fs::path old = hub::resolve(model);
      publish_update();
      limit_requests(allowed);
      notices.clear();
      if (hub::resolve(model, options) != old) {
        EXPECT_GT(allowed, 2);
        break;
      }
      ASSERT_EQ(server.take_requests().size(), allowed + 1) << "it waits out no limit";
      if (allowed > 0) {
        EXPECT_THAT(notices, ElementsAre(HasSubstr("HTTP 429")));
      }
      EXPECT_EQ(read_file(repository / "refs/main"), published.first);
    }
    std::tie(server.commit, server.files) = published;
  }
}

TEST_F(HubFallback, APreviewOfAFailedUpdateIsTheCachedModel) {
  const fs::path old = hub::resolve(kModel);
  publish_update();
  server.files.erase(kWeightsFile);
  server.files["model.safetensors.index.json"] = {
      R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})", "opaque-index"};
  server.files["1.safetensors"] = server.files["2.safetensors"] = {weights(), "opaque-shard"};
  server.faults["2.safetensors"] = {{.status = 429}};
  const hub::Preview preview = hub::preview(kModel);
  EXPECT_EQ(preview.path, old);
  EXPECT_EQ(preview.download_bytes, 0);
}

TEST_F(HubFallback, ANewGgufRunsThoughTheEarlierOnesCouldNotBeChecked) {
  server.files["m-F16.gguf"] = {"sixteen", "opaque-sixteen"};
  hub::resolve("owner/model:F16");
  publish_update();
  limit_requests(3);  // the list, and the file's HEAD and GET
  EXPECT_EQ(read_file(hub::resolve("owner/model:Q8_0")), "requantised");
  EXPECT_EQ(read_file(hub::resolve("owner/model:F16")), "sixteen");
}

TEST_F(HubFallback, ACacheMayBeReadOnlyInWholeOrInPart) {
  const fs::path snapshot = hub::resolve(kModel);
  const fs::path gguf = hub::resolve("owner/model:Q8_0");
  publish_update();
  for (const fs::path& writable : {fs::path(), repository}) {
    EXPECT_EQ(resolve_read_only(kModel, writable), snapshot);
    EXPECT_EQ(resolve_read_only("owner/model:Q8_0", writable), gguf);
  }
  EXPECT_THAT(notices, ElementsAre(HasSubstr("Permission denied"), HasSubstr("Permission denied")));
}

TEST_F(HubFallback, AModelThatWasFetchedByItsCommitRunsFromAReadOnlyCache) {
  const fs::path snapshot = hub::resolve(kModel, {.revision = server.commit});
  const fs::path gguf = hub::resolve("owner/model:Q8_0", {.revision = server.commit});
  ASSERT_FALSE(fs::exists(repository / "refs"));
  EXPECT_EQ(resolve_read_only(kModel), snapshot);
  EXPECT_EQ(resolve_read_only("owner/model:Q8_0"), gguf);

  // As Python leaves it, having asked only for what it needs.
  fs::remove_all(repository / ".no_exist");
  server.files["special_tokens_map.json"] = {"{}", "opaque-map"};
  EXPECT_EQ(resolve_read_only(kModel), snapshot);
  limit_requests(1);
  EXPECT_EQ(hub::resolve(kModel), snapshot);
}

TEST_F(HubFallback, ADownloadOfRelease01Runs) {
  const fs::path snapshot = hub::resolve(kModel);
  // It never asked for these.
  for (const char* name : {"adapter_config.json", "quantize_config.json", "quant_config.json"}) {
    ASSERT_TRUE(fs::remove(repository / ".no_exist" / server.commit / name));
  }
  EXPECT_EQ(resolve_read_only(kModel), snapshot);
  limit_requests(1);
  EXPECT_EQ(hub::resolve(kModel), snapshot);
  limit_requests(1000);
  EXPECT_EQ(hub::resolve(kModel), snapshot);
  EXPECT_THAT(weight_ranges(), ::testing::IsEmpty());
}

TEST_F(HubFallback, AnEmptyMarkerIsCheckedOnce) {
  const fs::path snapshot = hub::resolve(kModel);
  empty_markers();
  server.files["generation_config.json"] = {"{}", "opaque-generation"};
  EXPECT_EQ(hub::resolve(kModel), snapshot);
  EXPECT_TRUE(fs::exists(snapshot / "generation_config.json"));
  EXPECT_FALSE(fs::exists(repository / ".no_exist" / server.commit / "generation_config.json"));

  server.take_requests();
  EXPECT_EQ(hub::resolve(kModel), snapshot);
  EXPECT_EQ(server.take_requests().size(), 1);
}

TEST_F(HubFallback, AnEmptyMarkerIsTrustedWhereTheHubCannotBeAsked) {
  // With no tokenizer, only the markers say that the snapshot is complete.
  server.files.erase("tokenizer.json");
  const fs::path snapshot = hub::resolve(kModel);
  empty_markers();
  server.take_requests();
  EXPECT_EQ(resolve_read_only(kModel), snapshot);
  EXPECT_THAT(server.take_requests(), ::testing::IsEmpty());
  server.refusal = {.status = 503};
  EXPECT_EQ(hub::resolve(kModel), snapshot);
  set_variable("HF_HUB_OFFLINE", "1");
  EXPECT_EQ(hub::resolve(kModel), snapshot);
}

TEST_F(HubFallback, TheCallbackStillCancelsAnUpdate) {
  hub::resolve(kModel);
  publish_update();
  options.on_progress = [](const auto&) { throw Error(ErrorCode::cancelled, "by the user"); };
  expect_error(kModel, ErrorCode::cancelled, "by the user", options);
}

}  // namespace
}  // namespace cria::testing
