#pragma once

#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cria/hub.h"
#include "tests/engine/hub/mock_hub.h"
#include "tests/support/temp_folder.h"

namespace cria::testing {

inline constexpr const char* kModel = "owner/model";
inline constexpr const char* kWeightsFile = "model.safetensors";
// From `git hash-object` and `sha256sum`.
inline constexpr const char* kConfigEtag = "0972e95c1405cc1507c19dcbe784f7a36c930907";
inline constexpr const char* kWeightsEtag =
    "2c030d49ec131bfbbb446ad21e7a2f12cdb4f2f4f3fda3ac709dd2e68a4646c7";

/// Longer than libcurl's buffer, and different at every offset that a test resumes from.
inline std::string weights() {
  std::string bytes(1'000'000, '\0');
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<char>(i % 251);
  return bytes;
}

/// Whether libraries call this program's own definition of a function of the C library.
inline bool is_replaced(const char* function) {
  return dlsym(RTLD_DEFAULT, function) != dlsym(RTLD_NEXT, function);
}

/// A mock Hub with a small model, an empty cache, and none of the user's settings.
class HubFixture : public ::testing::Test {
 protected:
  HubFixture() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME", "HF_TOKEN", "HF_TOKEN_PATH",
          "HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_OFFLINE",
          "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"}) {
      set_variable(name, std::nullopt);
    }
    set_variable("HF_HOME", home.path());
    set_variable("HF_ENDPOINT", server.url());
    set_variable("no_proxy", "*");
    server.files = {{"config.json", {R"({"model_type":"llama"})", kConfigEtag}},
                    {"tokenizer.json", {"tokens", "opaque-tokenizer"}},
                    {"pytorch_model.bin", {"unwanted", "opaque-pickle"}},
                    {kWeightsFile, {weights(), kWeightsEtag}}};
  }

  ~HubFixture() override {
    for (const auto& [name, value] : saved_) assign(name, value);
  }

  void set_variable(const std::string& name, const std::optional<std::string>& value) {
    const char* old = std::getenv(name.c_str());
    saved_.try_emplace(name, old != nullptr ? std::optional<std::string>(old) : std::nullopt);
    assign(name, value);
  }

  /// The Range header of each GET of the weights since the requests were last taken.
  std::vector<std::string> weight_ranges() {
    std::vector<std::string> ranges;
    for (const MockHub::Seen& seen : server.take_requests()) {
      if (seen.method == "GET" && seen.target.ends_with(kWeightsFile)) ranges.push_back(seen.range);
    }
    return ranges;
  }

  [[nodiscard]] std::vector<std::filesystem::path> partial_files() const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(repository)) {
      if (entry.path().extension() == ".incomplete") files.push_back(entry.path());
    }
    return files;
  }

  static void expect_error(const std::string& model, ErrorCode code, const std::string& words,
                           const hub::Options& options = {}, std::string_view parameter = {}) {
    try {
      hub::resolve(model, options);
      ADD_FAILURE() << model << " resolved; expected: " << words;
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), code) << error.what();
      EXPECT_EQ(error.parameter(), parameter);
      EXPECT_THAT(error.what(), ::testing::HasSubstr(words));
      EXPECT_THAT(error.what(), ::testing::Not(::testing::HasSubstr("\n")));
    }
  }

  TempFolder home;
  MockHub server;
  const std::filesystem::path repository = home.path() / "hub/models--owner--model";

 private:
  static void assign(const std::string& name, const std::optional<std::string>& value) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace cria::testing
