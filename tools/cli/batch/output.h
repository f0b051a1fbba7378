#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "tools/cli/batch/job.h"
#include "tools/cli/batch/saved_results.h"

namespace cria::cli {

/// Where a batch's results go, one for each request and in their order.
///
/// A file that has results may have gaps anywhere, so it is not written to. Its next version grows
/// beside it, from kept lines and new ones, and then takes its place. If the program dies first,
/// the next run finishes that step, and so neither file's lines are lost.
class BatchOutput {
 public:
  /// "-" is standard output. Throws, having changed no result, if the file holds anything else or
  /// another batch is writing it.
  explicit BatchOutput(const std::string& path);
  BatchOutput(const BatchOutput&) = delete;
  BatchOutput& operator=(const BatchOutput&) = delete;
  ~BatchOutput();

  /// How many of the file's results are finished.
  [[nodiscard]] size_t finished_before() const { return finished_before_; }

  // For the thread that reads the requests.

  /// Call this for each request in turn. Returns its result, if an earlier run finished it. Throws
  /// if the file's next result is another request's, or is finished and has another digest.
  std::optional<Answer> earlier_answer(const RequestLine& request, size_t line_number,
                                       const std::string& digest);
  /// After the last request. Throws if the file has more results.
  void require_no_more();
  /// Goes back to the first request. Only for a file that has results.
  void rewind() { earlier_.emplace(path_); }

  // For the thread that writes.

  void write(const Answer& answer);
  /// Earlier results beyond those that were written stay as they are.
  void finish();

 private:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  void open_locked();
  [[nodiscard]] std::filesystem::path next_version() const;
  void replace_with_next_version() const;

  std::filesystem::path path_;  // empty for standard output
  File file_{nullptr, std::fclose};
  // Only when resuming.
  File next_version_{nullptr, std::fclose};
  std::optional<SavedResults> earlier_;
  size_t finished_before_ = 0;
  bool has_new_answer_ = false;
};

}  // namespace cria::cli
