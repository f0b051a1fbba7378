#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace cria::cli {

/// The name that `typed` most likely stands for, as a slip of the keys or as a part of it. Case,
/// leading dashes and underscores in place of dashes make no difference.
std::optional<std::string> nearest_name(std::string_view typed, std::span<const std::string> names);

}  // namespace cria::cli
