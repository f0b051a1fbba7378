#pragma once

#include <optional>
#include <span>
#include <string>

#include "cria/hub.h"
#include "cria/options.h"
#include "cria/request.h"
#include "tools/check/check.h"
#include "tools/console/named_model.h"
#include "tools/server/options.h"

namespace cria::cli {

enum class Command {
  generate,
  batch,
  chat,
  tokenize,
  explain,
  info,
  perplexity,
  check,
  serve,
  pull,
  list,
  completion
};

struct Arguments {
  Command command = Command::generate;
  console::NamedModel model{std::string(hub::kDefaultModel)};
  EngineOptions engine;
  std::string operand;  ///< The prompt, the message, the text, the file or the shell.
  Request request;      ///< For a chat, its messages are the system prompt, if there is one.
  std::string id;       ///< JSON text, or empty.
  bool json = false;
  bool is_message = false;   ///< Whether the operand is a user's message.
  std::string output = "-";  ///< For `batch`.
  bool plain = false;        ///< For `tokenize`.
  int rows = 15;
  std::optional<std::string> against;  ///< For `perplexity`.
  check::Options check;
  server::Options server;
};

/// Empty if the help, the version or completions were printed instead. Throws on a mistake.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

/// Overwrites the value of --api-key in the command line, which every user of the machine can read.
void hide_api_key(std::span<char*> words);

}  // namespace cria::cli
