#include "engine/hub/settings.h"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <initializer_list>
#include <optional>

#include "cria/error.h"
#include "engine/base/parsing.h"
#include "engine/hub/file.h"
#include "engine/hub/names.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

/// The first of `names` that is set and not empty.
std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return std::nullopt;
}

/// Container files and service units set "~/..." with no shell to expand it.
std::optional<fs::path> path_variable(std::initializer_list<const char*> names) {
  const auto value = variable(names);
  const auto home = variable({"HOME"});
  if (value && home && value->starts_with("~/")) return *home + value->substr(1);
  return value;
}

bool flag(const char* name) {
  const std::string value = variable({name}).value_or("");
  return std::ranges::any_of(std::array{"1", "ON", "YES", "TRUE"},
                             [&](const char* yes) { return strcasecmp(value.c_str(), yes) == 0; });
}

std::chrono::seconds timeout(const char* name) {
  // People write huge values to mean "never", and libcurl refuses those that overflow an int.
  constexpr double kLongest = 8 * 60 * 60;
  const std::string text = variable({name}).value_or("10");
  const double seconds = parse_number<double>(trim(text)).value_or(0);
  if (!(seconds > 0)) {
    throw Error(ErrorCode::invalid_option,
                fmt::format("{} must be a positive number of seconds, got {:?}", name, text));
  }
  return std::chrono::seconds(static_cast<int>(std::ceil(std::min(seconds, kLongest))));
}

std::optional<fs::path> hf_home() {
  if (auto home = path_variable({"HF_HOME"})) return home;
  if (const auto cache = path_variable({"XDG_CACHE_HOME"})) return *cache / "huggingface";
  if (const auto home = path_variable({"HOME"})) return *home / ".cache/huggingface";
  return std::nullopt;
}

fs::path find_cache_root() {
  if (auto root = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"})) return *root;
  if (const auto home = hf_home()) return *home / "hub";
  throw Error(ErrorCode::invalid_option, "HOME is not set; set HF_HOME to a folder for downloads");
}

struct AccessToken {
  std::string text;
  std::string source;
};

AccessToken find_token() {
  if (flag("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return {};
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const auto token = variable({name})) return {*token, name};
  }
  std::optional<fs::path> file = path_variable({"HF_TOKEN_PATH"});
  if (const auto home = hf_home(); home && !file) file = *home / "token";
  if (!file) return {};
  return {read_text(*file), *file};
}

}  // namespace

Settings Settings::from_environment() {
  const std::string endpoint = variable({"HF_ENDPOINT"}).value_or("https://huggingface.co");
  const AccessToken token = find_token();
  return {
      .cache_root = fs::absolute(find_cache_root()),
      .endpoint = std::string(trim(endpoint, "/")),
      .token = std::string(trim(token.text)),
      .token_source = token.source,
      .ca_file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}).value_or(""),
      .offline = flag("HF_HUB_OFFLINE"),
      .metadata_timeout = timeout("HF_HUB_ETAG_TIMEOUT"),
      .download_timeout = timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
  };
}

}  // namespace cria::hub
