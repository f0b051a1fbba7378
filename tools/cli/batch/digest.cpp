#include "tools/cli/batch/digest.h"

#include <fmt/format.h>

#include <cstdint>

#include "tools/cli/batch/openai_job.h"

namespace cria::cli {
namespace {

/// Empty for a malformed line, which no finished result can have come from.
std::string request_after_defaults(const RequestLine& line, const BatchDefaults& defaults) {
  try {
    return line.is_openai ? url_and_body(line, defaults) : defaults.fill(line.root());
  } catch (const Error&) {
    return "";
  }
}

/// FNV-1a. Unlike `std::hash`, it is the same in every build.
std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace

std::string digest_of(const RequestLine& line, const BatchDefaults& defaults,
                      const Arguments& arguments) {
  const EngineOptions& options = arguments.engine;
  const std::string causes =
      fmt::format("{}\n{}\n{} {} {} {} {} {}\n{}\n{}", arguments.model.name,
                  arguments.model.revision.value_or(""), options.dtype, options.quantize,
                  options.kv_dtype, options.activations, options.max_context, options.reproducible,
                  request_after_defaults(line, defaults), options.chat_template);
  return fmt::format("{:016x}", stable_hash(causes));
}

}  // namespace cria::cli
