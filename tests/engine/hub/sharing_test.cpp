// Several processes on one cache, whose file system may not honour `flock`.

#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <fstream>

#include "tests/engine/hub/hub_fixture.h"

namespace {

enum class Flock { works, admits_everyone, is_refused };
std::atomic<Flock> flock_mode = Flock::works;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" CRIA_API int flock(int descriptor, int operation) noexcept {
  if (flock_mode == Flock::works) return syscall(SYS_flock, descriptor, operation);
  errno = ENOSYS;
  return flock_mode == Flock::admits_everyone ? 0 : -1;
}

namespace cria::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class HubSharing : public HubFixture {
 protected:
  void SetUp() override { ASSERT_TRUE(is_replaced("flock")); }
  ~HubSharing() override { flock_mode = Flock::works; }

  /// Calls `action` once, when a part of the weights has arrived.
  static hub::Options midway(std::function<void()> action) {
    return {.on_progress = [action = std::move(action)](const hub::Progress& progress) mutable {
      if (progress.file == kWeightsFile && action) std::exchange(action, {})();
    }};
  }

  /// Returns the partial file that is left.
  fs::path interrupt_download() {
    struct Interrupted {};
    EXPECT_THROW(hub::resolve(kModel, midway([] { throw Interrupted(); })), Interrupted);
    server.take_requests();
    return partial_files().at(0);
  }
};

TEST_F(HubSharing, TwoDownloadsAtOnceDoNotMixWhereTheLockDoesNotExclude) {
  server.files[kWeightsFile].etag = "opaque";  // so that no hash would catch it
  for (const Flock mode : {Flock::admits_everyone, Flock::is_refused}) {
    flock_mode = mode;
    fs::remove_all(repository);
    const auto count = [&] { EXPECT_EQ(partial_files().size(), 2); };
    const auto overtake = [&] { hub::resolve(kModel, midway(count)); };
    const fs::path snapshot = hub::resolve(kModel, midway(overtake));
    EXPECT_TRUE(read_file(snapshot / kWeightsFile) == weights());
    EXPECT_THAT(partial_files(), IsEmpty());
  }
}

TEST_F(HubSharing, ADownloadResumesWhateverTheLockDoes) {
  for (const Flock mode : {Flock::works, Flock::admits_everyone, Flock::is_refused}) {
    flock_mode = mode;
    fs::remove_all(repository);
    const std::string kept = std::to_string(fs::file_size(interrupt_download()));
    // With a sound lock, it needs no room for a copy.
    const auto count = [&] { EXPECT_EQ(partial_files().size(), mode == Flock::works ? 1 : 2); };
    server.on_request = [&](const MockHub::Seen& seen) {
      if (!seen.range.empty()) count();
    };
    EXPECT_TRUE(read_file(hub::resolve(kModel) / kWeightsFile) == weights());
    server.on_request = {};
    EXPECT_THAT(weight_ranges(), ElementsAre("bytes=" + kept + "-"));
    EXPECT_THAT(partial_files(), IsEmpty());
  }
}

TEST_F(HubSharing, InterruptionsLeaveNoPileOfCopiesWhereTheLockDoesNotExclude) {
  flock_mode = Flock::admits_everyone;
  for (int times = 0; times < 2; ++times) interrupt_download();
  ASSERT_EQ(partial_files().size(), 2);
  for (const fs::path& file : partial_files()) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  server.on_request = [&](const MockHub::Seen& seen) {
    EXPECT_TRUE(seen.range.empty() || partial_files().size() == 1);
  };
  EXPECT_TRUE(read_file(hub::resolve(kModel) / kWeightsFile) == weights());
  EXPECT_THAT(weight_ranges(), ElementsAre(::testing::StartsWith("bytes=")));
}

TEST_F(HubSharing, AFileThatAnotherMachineIsWritingIsLeftAlone) {
  for (const std::string suffix : {".incomplete", ".0123abcd.incomplete"}) {
    fs::remove_all(repository);
    fs::create_directories(repository / "blobs");
    const fs::path theirs = repository / "blobs" / (kWeightsEtag + suffix);
    std::ofstream writer(theirs, std::ios::binary);
    writer << weights().substr(0, 1000) << std::flush;
    const fs::path snapshot = hub::resolve(kModel, midway([&] { writer << "more" << std::flush; }));
    EXPECT_TRUE(read_file(snapshot / kWeightsFile) == weights());
    EXPECT_THAT(weight_ranges(), ElementsAre("bytes=1000-"));
    EXPECT_EQ(read_file(theirs), weights().substr(0, 1000) + "more");
  }
}

TEST_F(HubSharing, AnotherBlobsPartialFileIsNotResumed) {
  server.files[kWeightsFile].etag = "opaque";
  fs::create_directories(repository / "blobs");
  std::ofstream(repository / "blobs/opaque.index.incomplete") << "other";
  EXPECT_TRUE(read_file(hub::resolve(kModel) / kWeightsFile) == weights());
}

}  // namespace
}  // namespace cria::testing
