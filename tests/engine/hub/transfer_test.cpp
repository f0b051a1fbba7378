// One file's way into the cache: breaks, damage, locks, progress and the token.

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>

#include "tests/engine/hub/hub_fixture.h"

namespace cria::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::IsEmpty;
using ::testing::Not;

auto all_authorized_as(const std::string& header) {
  return AllOf(Not(IsEmpty()), Each(Field(&MockHub::Seen::authorization, header)));
}

class HubTransfer : public HubFixture {
 protected:
  void expect_intact_weights(const hub::Options& options = {}) const {
    EXPECT_TRUE(read_file(hub::resolve(kModel, options) / kWeightsFile) == weights());
    EXPECT_THAT(partial_files(), IsEmpty());
  }

  void leave_partial(const std::string& bytes) const {
    fs::create_directories(partial.parent_path());
    std::ofstream(partial, std::ios::binary) << bytes;
  }

  const fs::path blob = repository / "blobs" / kWeightsEtag;
  const fs::path partial = blob.string() + ".incomplete";
};

TEST_F(HubTransfer, ResumesForAsLongAsItGains) {
  server.faults[kWeightsFile] = {{.cut_after = 1000}, {.cut_after = 500}};
  expect_intact_weights({.retries = 1});
  EXPECT_THAT(weight_ranges(), ElementsAre("", "bytes=1000-", "bytes=1500-"));
}

TEST_F(HubTransfer, RestartsIfTheRangeIsIgnored) {
  server.faults[kWeightsFile] = {{.cut_after = 1000}, {.ignore_range = true}};
  expect_intact_weights();
  EXPECT_THAT(weight_ranges(), ElementsAre("", "bytes=1000-"));
}

TEST_F(HubTransfer, GivesUpWithoutGainAndResumesNextTime) {
  server.faults[kWeightsFile] = {{.cut_after = 1000}, {.cut_after = 1000, .ignore_range = true}};
  expect_error(kModel, ErrorCode::download, "run again to resume", {.retries = 1});
  EXPECT_FALSE(fs::exists(blob));
  server.take_requests();
  expect_intact_weights();
  EXPECT_THAT(weight_ranges(), ElementsAre("bytes=1000-"));
}

TEST_F(HubTransfer, RetriesABusyServerAndKeepsItsErrorPageOut) {
  leave_partial(weights().substr(0, 1000));
  server.faults[kWeightsFile] = {{.status = 503}};
  expect_intact_weights();
  EXPECT_THAT(weight_ranges(), ElementsAre("bytes=1000-", "bytes=1000-"));
}

TEST_F(HubTransfer, RetriesMetadataABoundedNumberOfTimes) {
  server.refusal = {.status = 429};
  expect_error(kModel, ErrorCode::download, "HTTP 429", {.retries = 1});
  EXPECT_EQ(server.take_requests().size(), 2);
}

TEST_F(HubTransfer, ALongWaitThatTheServerAsksForIsReportedAtOnce) {
  server.refusal = {.status = 429, .headers = {{"RateLimit", R"("resolvers";r=0;t=200)"}}};
  expect_error(kModel, ErrorCode::download, "try again in 201 s");
  server.refusal = {.status = 503, .headers = {{"Retry-After", "90"}}};
  expect_error(kModel, ErrorCode::download, "try again in 90 s");
  EXPECT_EQ(server.take_requests().size(), 2);
}

TEST_F(HubTransfer, RateLimitCountsOnlyWhenItsQuotaIsSpent) {
  server.refusal = {.status = 429, .headers = {{"RateLimit", R"("resolvers";r=2990;t=200)"}}};
  expect_error(kModel, ErrorCode::download, "try again later", {.retries = 1});
  EXPECT_EQ(server.take_requests().size(), 2);
  server.refusal.headers["Retry-After"] = "90";
  expect_error(kModel, ErrorCode::download, "try again in 90 s");
  server.refusal.headers["RateLimit"] = R"("api";r=10;t=100, "resolvers"; r=0; t=200)";
  expect_error(kModel, ErrorCode::download, "try again in 201 s");
}

TEST_F(HubTransfer, ARefusedDownloadLeavesNoFile) {
  server.faults[kWeightsFile] = {{.status = 403}};
  expect_error(kModel, ErrorCode::download, "HTTP 403");
  EXPECT_THAT(partial_files(), IsEmpty());
}

TEST_F(HubTransfer, AMirrorMayRedirectToAnotherHubWhichGetsNoToken) {
  MockHub upstream;
  upstream.files = server.files;
  server.upstream_url = upstream.url();
  set_variable("HF_TOKEN", "secret");
  expect_intact_weights();
  EXPECT_THAT(server.take_requests(), all_authorized_as("Bearer secret"));
  EXPECT_THAT(upstream.take_requests(), all_authorized_as(""));
}

TEST_F(HubTransfer, AWholePartialFileIsOnlyVerified) {
  leave_partial(weights());
  expect_intact_weights();
  EXPECT_THAT(weight_ranges(), IsEmpty());
}

TEST_F(HubTransfer, ADamagedPartialFileIsReplaced) {
  leave_partial("junk");
  expect_intact_weights();
  EXPECT_THAT(weight_ranges(), ElementsAre("bytes=4-", ""));
}

TEST_F(HubTransfer, NothingDamagedEntersTheCache) {
  server.faults["config.json"] = {{.body = R"({"model_type":"alpac"})"}};
  expect_error(kModel, ErrorCode::download, "config.json arrived damaged");

  // With an opaque etag only the size can tell.
  server.faults["tokenizer.json"] = {{.body = "tok"}, {.body = "tokens and more"}};
  expect_error(kModel, ErrorCode::download, "tokenizer.json arrived damaged");
  expect_error(kModel, ErrorCode::download, "more than the 6 bytes");

  std::string flipped = weights();
  flipped.back() ^= 1;
  server.faults[kWeightsFile] = {{.body = flipped}};
  expect_error(kModel, ErrorCode::download, "model.safetensors arrived damaged");
  EXPECT_FALSE(fs::exists(blob));
  expect_intact_weights();
}

TEST_F(HubTransfer, ProgressRisesAndEndsOnce) {
  std::vector<std::uint64_t> received;
  hub::resolve(kModel, {.on_progress = [&](const hub::Progress& progress) {
                 if (progress.file != kWeightsFile) return;
                 EXPECT_EQ(progress.total_bytes, weights().size());
                 received.push_back(progress.received_bytes);
               }});
  ASSERT_GT(received.size(), 1);
  EXPECT_EQ(std::ranges::adjacent_find(received, std::greater_equal()), received.end());
  EXPECT_EQ(received.back(), weights().size());
}

TEST_F(HubTransfer, TheCallbackCancelsByThrowing) {
  struct Cancelled {};
  const auto cancel = [](const hub::Progress& progress) {
    if (progress.file == kWeightsFile) throw Cancelled();
  };
  EXPECT_THROW(hub::resolve(kModel, {.on_progress = cancel}), Cancelled);
  const std::string kept = std::to_string(fs::file_size(partial_files().at(0)));
  expect_intact_weights();
  EXPECT_THAT(weight_ranges(), ElementsAre("", "bytes=" + kept + "-"));
}

TEST_F(HubTransfer, WaitsForTheHolderOfHuggingfaceHubsLock) {
  const fs::path locks = home.path() / "hub/.locks/models--owner--model";
  fs::create_directories(locks);
  const int lock = creat((locks / kWeightsEtag).concat(".lock").c_str(), 0600);
  ASSERT_EQ(flock(lock, LOCK_EX), 0);

  // The first report comes while waiting; the holder then finishes.
  bool released = false;
  expect_intact_weights({.on_progress = [&](const hub::Progress& progress) {
    if (progress.file != kWeightsFile || released) return;
    leave_partial(weights());
    fs::rename(partial, blob);
    released = close(lock) == 0;
  }});
  EXPECT_THAT(weight_ranges(), IsEmpty());
}

TEST_F(HubTransfer, ConcurrentCallersDownloadOnce) {
  std::vector<std::future<void>> callers(4);
  for (auto& caller : callers) {
    caller = std::async(std::launch::async, [this] { expect_intact_weights(); });
  }
  for (auto& caller : callers) caller.get();
  EXPECT_THAT(weight_ranges(), ElementsAre(""));
}

TEST_F(HubTransfer, TheTokenGoesToTheHubAlone) {
  MockHub storage;
  storage.files = server.files;
  storage.faults[kWeightsFile] = {{.cut_after = 1000}};
  server.storage_url = storage.url();
  set_variable("HF_TOKEN", "secret");
  expect_intact_weights();
  EXPECT_TRUE(fs::exists(blob));
  EXPECT_THAT(server.take_requests(), all_authorized_as("Bearer secret"));
  const auto at_storage = storage.take_requests();
  EXPECT_THAT(at_storage, all_authorized_as(""));
  EXPECT_EQ(at_storage.at(1).range, "bytes=1000-");
}

TEST_F(HubTransfer, TheTokenFileServesUnlessAVariableOverridesIt) {
  const auto requests = [&] {
    expect_error("owner/private", ErrorCode::not_found, "HF_TOKEN");
    return server.take_requests();
  };
  home.write("token", "saved\n");
  EXPECT_THAT(requests(), all_authorized_as("Bearer saved"));
  set_variable("HF_TOKEN", "given");
  EXPECT_THAT(requests(), all_authorized_as("Bearer given"));
  set_variable("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1");
  EXPECT_THAT(requests(), all_authorized_as(""));
}

}  // namespace
}  // namespace cria::testing
