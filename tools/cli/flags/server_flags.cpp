#include "tools/cli/flags/server_flags.h"

#include <algorithm>
#include <cstdlib>

#include "cria/json.h"
#include "tools/console/engine_flags.h"
#include "tools/server/origins.h"

namespace cria::cli {
namespace {

/// An empty key is more likely a missing secret than a wish to let everyone in.
std::string parse_api_key(const std::string& source, const std::string& text) {
  // A secret made from a file often ends in a newline.
  const std::string key = CLI::detail::trim_copy(text);
  if (key.empty()) throw CLI::ValidationError(source, "the key is empty");
  if (!std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; })) {
    throw CLI::ValidationError(source, "the key must be ASCII, with no spaces");
  }
  return key;
}

}  // namespace

void add_server_flags(CLI::App& command, server::Options& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->capture_default_str();
  };
  add("--host", options.host, "The address to listen on; 0.0.0.0 is every IPv4 one");
  add("--port", options.port, "0 takes any that is free")->check(CLI::Range(0, 65535));
  add("--model-name", options.model_name, "The model's name in replies; unset, that of -m");
  add("--embedding-model", options.embedding_model, "A second model, which serves embeddings")
      ->type_name("MODEL");
  add("--embedding-kv-tokens", options.embedding_kv_tokens, "Its cache, and its longest text")
      ->check(CLI::PositiveNumber.description(""))
      ->needs("--embedding-model");
  add("--max-queue", options.max_queue, "The most unfinished requests; more get a 429")
      ->check(CLI::Range(1, 16384));
  add("--max-body", options.max_body, "The largest request, such as 8MiB; larger get a 413")
      ->transform(console::size_in_bytes)
      ->check(CLI::Range(size_t{1}, json::kMaxRequestBytes).description(""))
      ->type_name("SIZE");
  add("--max-buffered", options.max_buffered, "The most memory in bodies and replies, together")
      ->transform(console::size_in_bytes)
      ->type_name("SIZE");
  add("--drain-seconds", options.drain_seconds, "How long requests may go on after SIGTERM")
      ->check(CLI::Range(0, 86400));
  command.add_flag_callback(
      "--no-request-log", [&] { options.logs_requests = false; }, "Write no line for each request");
  command
      .add_option("--allow-origin", options.allowed_origins,
                  "Admit web pages of this origin, such as https://*.example.com; may be repeated")
      ->allow_extra_args(false)
      ->transform([](const std::string& text) {
        try {
          return server::parse_origin_pattern(text);
        } catch (const std::invalid_argument& error) {
          throw CLI::ValidationError(error.what());
        }
      })
      ->type_name("ORIGIN");
  const CLI::Option* flag = command.add_option(
      "--api-key", options.api_key, "Clients must send this bearer token; unset, $CRIA_API_KEY");
  // CLI11's own reading of the environment would take an empty value for none.
  command.parse_complete_callback([&options, flag] {
    if (!flag->empty()) {
      options.api_key = parse_api_key("--api-key", options.api_key);
    } else if (const char* key = std::getenv("CRIA_API_KEY")) {
      options.api_key = parse_api_key("CRIA_API_KEY", key);
    }
  });
}

}  // namespace cria::cli
