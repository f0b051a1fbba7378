#pragma once

#include <cstdlib>
#include <filesystem>

namespace cria::testing {

/// The variable moves the data for a bundle, which runs far from the source tree.
inline std::filesystem::path test_data() {
  const char* moved = std::getenv("CRIA_TEST_DATA");
  return moved != nullptr ? moved : CRIA_TEST_DATA;
}

}  // namespace cria::testing
