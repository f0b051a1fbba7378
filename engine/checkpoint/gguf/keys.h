#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "engine/base/gguf.h"
#include "engine/base/json_writer.h"

namespace cria::gguf {

/// Checked readers for the keys that share a prefix, which by default is the architecture's name.
class Keys {
 public:
  Keys(const GgufFile& file, std::string_view prefix) : file_(file), prefix_(prefix) {}
  explicit Keys(const GgufFile& file)
      : Keys(file, file.require<std::string_view>("general.architecture")) {}

  [[nodiscard]] std::string full(std::string_view key) const {
    return fmt::format("{}.{}", prefix_, key);
  }
  template <class T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const {
    return file_.find<T>(full(key));
  }
  [[nodiscard]] const GgufFile::Value* value(std::string_view key) const {
    const auto found = file_.values().find(full(key));
    return found == file_.values().end() ? nullptr : &found->second;
  }

  /// Finite. The file may repeat a size for each layer.
  [[nodiscard]] std::optional<double> number(std::string_view key) const {
    const GgufFile::Value* stored = value(key);
    if (stored == nullptr) return std::nullopt;
    if (stored->is_array) {
      const std::vector<int> sizes = *find<std::vector<int>>(key);
      if (sizes.empty() || std::ranges::count(sizes, sizes[0]) != std::ssize(sizes)) {
        refuse(key, "differs between layers, which is not supported");
      }
      return sizes[0];
    }
    const double result = *find<double>(key);
    if (!std::isfinite(result)) fail(key, "is not a finite number");
    // So that a top_p of 0.95 is not shown as 0.949999988.
    return stored->type == GgufFile::Value::Type::f32
               ? with_float_digits(static_cast<float>(result))
               : result;
  }

  /// From 1 to `most`. With no `fallback`, the key is required.
  [[nodiscard]] int size(std::string_view key, int most, std::optional<int> fallback = {}) const {
    const std::optional<double> stated = number(key);
    if (!stated && !fallback) fail(key, "is missing");
    const double result = stated ? *stated : *fallback;
    if (result < 1 || result > most || result != std::floor(result)) {
      fail(key, fmt::format("must be from 1 to {}, got {}", most, result));
    }
    return static_cast<int>(result);
  }

  /// One for each of the `layers`, from a list or a lone number.
  [[nodiscard]] std::vector<int> sizes(std::string_view key, size_t layers, int most,
                                       std::optional<int> fallback = {}) const {
    const GgufFile::Value* stored = value(key);
    if (stored == nullptr || !stored->is_array)
      return std::vector(layers, size(key, most, fallback));
    if (stored->count != layers) fail(key, "must have an item for each layer");
    std::vector<int> all = *find<std::vector<int>>(key);
    if (std::ranges::min(all) < 1 || std::ranges::max(all) > most) {
      fail(key, fmt::format("must be from 1 to {} in every layer", most));
    }
    return all;
  }

  void require_same_in_all_layers(std::string_view key) const { std::ignore = number(key); }

  /// Refuses any other number than `built`.
  void require_number(std::string_view key, double built) const {
    const double stated = number(key).value_or(built);
    if (stated != built) refuse(key, fmt::format("is {}, but only {} is supported", stated, built));
  }

  [[noreturn]] void fail(std::string_view key, std::string_view complaint) const {
    file_.fail(fmt::format("the key {} {}", full(key), complaint));
  }
  [[noreturn]] void refuse(std::string_view key,
                           std::string_view complaint = "is not supported") const {
    file_.fail_unsupported(fmt::format("the key {} {}", full(key), complaint));
  }

 private:
  const GgufFile& file_;
  std::string_view prefix_;
};

}  // namespace cria::gguf
