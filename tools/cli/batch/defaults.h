#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cria/request.h"
#include "engine/base/json.h"

namespace cria::cli {

/// The keys that a batch's flags give to every request that lacks them.
class BatchDefaults {
 public:
  /// Throws if the flags make no request.
  explicit BatchDefaults(const Request& flags);

  [[nodiscard]] bool empty() const { return members_.empty(); }
  /// The text of a request or of an OpenAI body, with the keys that it lacks.
  [[nodiscard]] std::string fill(const JsonView& request) const;

 private:
  std::vector<std::pair<std::string, std::string>> members_;  // the values are JSON text
};

}  // namespace cria::cli
