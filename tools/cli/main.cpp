#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <exception>

#include "cria/tokenizer.h"
#include "tools/cli/commands.h"
#include "tools/cli/completion_scripts.h"
#include "tools/cli/signals.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

/// A standard stream that is closed would give its number to the next file or socket, and text
/// would go there. Opened the wrong way round, it still fails as a closed one does.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

int run_tokenize(const Arguments& arguments) {
  const Tokenizer tokenizer(console::preview_model(arguments.model, /*weights=*/false).path);
  const std::vector<Token> ids = arguments.plain ? tokenizer.tokenize_plain(arguments.operand)
                                                 : tokenizer.tokenize(arguments.operand);
  console::print(fmt::format("[{}]\n", fmt::join(ids, ", ")));
  return 0;
}

int run(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::batch:
      return run_batch(arguments);
    case Command::chat:
      return run_chat(arguments);
    case Command::tokenize:
      return run_tokenize(arguments);
    case Command::explain:
      return run_explain(arguments);
    case Command::info:
      return run_info(arguments);
    case Command::perplexity:
      return run_perplexity(arguments);
    case Command::check:
      return run_check(arguments);
    case Command::serve:
      return run_serve(arguments);
    case Command::pull:
      return run_pull(arguments);
    case Command::list:
      return run_list(arguments);
    case Command::completion:
      console::print(completion_script(arguments.operand));
      return 0;
    case Command::generate:
      break;
  }
  return run_generate(arguments);
}

}  // namespace
}  // namespace cria::cli

int main(int argc, char** argv) {
  cria::cli::occupy_closed_streams();
  cria::cli::handle_ending_signals();
  try {
    const auto arguments = cria::cli::parse_arguments(argc, argv);
    if (!arguments) {
      cria::console::flush_output();
      return 0;
    }
    cria::cli::hide_api_key({argv, argv + argc});
    return cria::cli::run(*arguments);
  } catch (const std::exception& error) {
    cria::console::report(error.what());
    return 1;
  }
}
