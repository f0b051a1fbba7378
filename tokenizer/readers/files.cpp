#include "tokenizer/readers/files.h"

#include <system_error>

namespace cria::tokenizer {

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

int32_t read_id(JsonView value, int32_t limit) {
  const double id = value.is(JsonView::Kind::integer) ? value.as<double>() : -1;
  if (id < 0 || id >= limit) value.reject("must be an id from 0 to " + std::to_string(limit - 1));
  return static_cast<int32_t>(id);
}

}  // namespace cria::tokenizer
