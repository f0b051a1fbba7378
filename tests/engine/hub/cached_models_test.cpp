// What the cache is said to hold, and that those names lead back to it.

#include "tests/engine/hub/hub_fixture.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class HubCachedModels : public HubFixture {
 protected:
  /// Each as NAME@REVISION, having checked that it resolves with no Hub.
  std::vector<std::string> listed() {
    set_variable("HF_HUB_OFFLINE", "1");
    std::vector<std::string> names;
    for (const hub::CachedModel& model : hub::cached_models()) {
      EXPECT_EQ(hub::resolve(model.name, {.revision = model.revision}), model.path);
      names.push_back(model.name + '@' + model.revision);
    }
    set_variable("HF_HUB_OFFLINE", std::nullopt);
    return names;
  }
};

TEST_F(HubCachedModels, ACheckpointCountsOnlyWhileItIsWhole) {
  EXPECT_THAT(listed(), IsEmpty());
  hub::resolve(kModel, {.weights = false});
  EXPECT_THAT(listed(), IsEmpty());
  hub::resolve(kModel);
  ASSERT_THAT(listed(), ElementsAre("owner/model@main"));
  EXPECT_EQ(hub::cached_models()[0].bytes, weights().size() +
                                               server.files["config.json"].contents.size() +
                                               server.files["tokenizer.json"].contents.size());
  std::filesystem::remove(repository / "blobs" / kWeightsEtag);
  EXPECT_THAT(listed(), IsEmpty());
}

TEST_F(HubCachedModels, ASnapshotGoesByItsBranchOrElseItsCommit) {
  hub::resolve(kModel);
  server.commit = std::string(40, 'b');
  hub::resolve(kModel, {.revision = "refs/pr/1"});
  hub::resolve(kModel);
  EXPECT_EQ(listed().front(), "owner/model@main");
  server.commit = std::string(40, 'c');
  hub::resolve(kModel, {.revision = "refs/pr/1"});
  EXPECT_THAT(listed(), ElementsAre("owner/model@main", "owner/model@" + std::string(40, 'a'),
                                    "owner/model@refs/pr/1"));
}

TEST_F(HubCachedModels, AGgufGoesByItsTypeIfThatIsEnough) {
  server.files.clear();
  for (const std::string name : {"a-Q8_0.gguf", "b-Q8_0.gguf", "a.Q4_K_M.gguf", "a-UD-Q2_K.gguf",
                                 "a-F16-00001-of-00002.gguf", "a-F16-00002-of-00002.gguf"}) {
    server.files[name] = {"1234", "opaque-" + name};
  }
  for (const char* tag : {":a-Q8_0", ":b-Q8_0", ":Q4_K_M", ":Q2_K"}) {
    hub::resolve(kModel + std::string(tag));
  }
  hub::resolve(kModel + std::string(":F16"), {.weights = false});
  EXPECT_THAT(listed(),
              ElementsAre("owner/model:Q4_K_M@main", "owner/model:UD-Q2_K@main",
                          "owner/model:a-Q8_0.gguf@main", "owner/model:b-Q8_0.gguf@main"));
  hub::resolve(kModel + std::string(":F16"));
  EXPECT_EQ(listed().front(), "owner/model:F16@main");
  EXPECT_EQ(hub::cached_models().front().bytes, 8);
}

}  // namespace
}  // namespace cria::testing
