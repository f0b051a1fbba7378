#pragma once

#include <memory>
#include <string>

#include "cria/engine.h"
#include "tools/cli/batch/defaults.h"
#include "tools/cli/batch/load.h"
#include "tools/cli/batch/request_line.h"

namespace cria::cli {

/// What is written for one line of a batch.
struct Answer {
  std::string json;
  std::string failure{};  ///< Empty if the line succeeded.
  bool is_kept = false;   ///< From an earlier run.
};

/// One line of a batch, from when it is read until it is written.
class BatchJob {
 public:
  virtual ~BatchJob() = default;
  [[nodiscard]] virtual Load load() const = 0;
  /// Waits for the end.
  virtual Answer finish() = 0;
  /// From any thread.
  virtual void cancel() {}
};

/// A job with nothing to run.
std::unique_ptr<BatchJob> settled_job(Answer answer);

/// Starts a line in cria's own keys. Throws `Error`.
std::unique_ptr<BatchJob> start_request(Engine& engine, const RequestLine& line,
                                        const BatchDefaults& defaults);
Answer failed_request(const RequestLine& line, const Error& error);

}  // namespace cria::cli
