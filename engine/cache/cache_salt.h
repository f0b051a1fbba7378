#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace cria {

/// A request's `cache_salt`. Copies share the text, so cached pages can keep it without allocating.
class CacheSalt {
 public:
  /// The most that a request may give, since the cache keeps a salt after its request has ended.
  static constexpr size_t kMaxBytes = 1024;

  CacheSalt() = default;
  explicit CacheSalt(const std::string& text)
      : text_(text.empty() ? nullptr : std::make_shared<const std::string>(text)) {}

  [[nodiscard]] std::string_view text() const { return text_ ? *text_ : std::string_view(); }
  [[nodiscard]] size_t hash() const { return text_ ? std::hash<std::string>()(*text_) : 0; }

  bool operator==(const CacheSalt& other) const { return text() == other.text(); }

 private:
  std::shared_ptr<const std::string> text_;
};

}  // namespace cria
