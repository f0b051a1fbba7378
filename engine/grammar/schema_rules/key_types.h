#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "engine/grammar/schema/values.h"

namespace cria::grammar {

/// The types that each member of an object may have.
struct KeyTypes {
  std::map<std::string, Types, std::less<>> named;
  Types others = 0;

  [[nodiscard]] Types of(std::string_view key) const {
    const auto found = named.find(key);
    return found != named.end() ? found->second : others;
  }
};

}  // namespace cria::grammar
