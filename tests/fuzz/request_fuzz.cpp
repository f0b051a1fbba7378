// Any bytes, as a request's JSON, are either refused or run. Either way the answer is JSON.

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>

#include "cria/engine.h"
#include "cria/json.h"
#include "engine/base/json.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/temp_folder.h"

namespace cria::testing {
namespace {

Engine tiny_chat_engine() {
  const std::filesystem::path data = CRIA_TEST_DATA;
  const TempFolder folder;
  copy(data / "parity/tiny_llama", folder.path());
  copy(data / "chat/tools.jinja", folder.path() / "chat_template.jinja");
  // With no prefix cache, one input leaves nothing behind for the next.
  return Engine(folder.path(),
                {.device = "cpu", .kv_tokens = 1024, .prefix_cache = false, .threads = 1});
}

/// Lowers the counts that set the time taken, which keeps those that are too low.
Request shortened(Request request) {
  request.max_tokens = std::min(request.max_tokens.value_or(3), 3);
  if (request.min_tokens > 3) request.min_tokens = 3;
  request.n = std::min(request.n, 3);
  request.sampling.seed = request.sampling.seed.value_or(0);
  return request;
}

std::string answer(Engine& engine, std::string_view text) {
  std::string id;
  try {
    return json::format(engine.generate(shortened(json::parse_request(text, &id))), id);
  } catch (const Error& error) {
    check(error.code() == ErrorCode::invalid_request || error.code() == ErrorCode::numerical,
          "only the request is blamed");
    check_message(error);
    return json::format(error, id);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static Engine engine = tiny_chat_engine();
  const std::string line = answer(engine, {reinterpret_cast<const char*>(data), size});
  check(line.find('\n') == std::string::npos, "an answer is one line");
  const JsonDocument throws_unless_json(line, ErrorCode::internal);
  return 0;
}

}  // namespace cria::testing
