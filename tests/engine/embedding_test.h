#pragma once

#include <cmath>
#include <numeric>

#include "engine/base/json.h"
#include "tests/engine/engine_test.h"
#include "tests/support/test_data.h"

namespace cria::testing {

/// One of the models of tests/data/embedding/make_expected.py, in a folder that a test may change.
class EmbeddingVariant {
 public:
  explicit EmbeddingVariant(const std::string& name)
      : expected(JsonDocument::read(test_data() / "embedding" / (name + ".json"))) {
    std::filesystem::copy(test_data() / expected.root().require<std::string>("weights"),
                          folder.path(), std::filesystem::copy_options::recursive);
    std::filesystem::create_directory(folder.path() / "1_Pooling");
    for (const auto& [file, text] : expected.root().at("files").members()) {
      folder.write(std::string(file), text.as<std::string_view>());
    }
  }

  [[nodiscard]] Engine open(const EngineOptions& options = {.device = "cpu"}) const {
    return Engine(folder.path(), options);
  }

  JsonDocument expected;
  TempFolder folder;
};

template <class A, class B>
double dot_product(const std::vector<A>& a, const std::vector<B>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

inline void expect_same_direction(const std::vector<float>& found,
                                  const std::vector<double>& expected) {
  ASSERT_EQ(found.size(), expected.size());
  EXPECT_GE(dot_product(found, expected) /
                std::sqrt(dot_product(found, found) * dot_product(expected, expected)),
            0.9999);
}

inline void expect_length(const std::vector<float>& found, double length) {
  EXPECT_NEAR(std::sqrt(dot_product(found, found)) / length, 1, 2e-3);
}

}  // namespace cria::testing
