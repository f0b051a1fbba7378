#include "engine/base/quote.h"

#include <fmt/format.h>

#include "engine/base/utf8.h"

namespace cria {

std::string quote(std::string_view text) {
  constexpr size_t kMaxQuotedBytes = 80;
  if (text.size() <= kMaxQuotedBytes) return fmt::format("{:?}", text);
  size_t size = kMaxQuotedBytes;
  while (size > 0 && is_continuation(text[size])) --size;
  return fmt::format("{:?}...", text.substr(0, size));
}

}  // namespace cria
