#include "tools/cli/prompt_file.h"

#include <fmt/format.h>

#include "engine/base/errors.h"
#include "engine/base/saved_text.h"
#include "tools/cli/input.h"

namespace cria::cli {

std::string read_prompt_file(const std::string& path) {
  Input input(path);
  try {
    std::string contents;
    if (input.read_rest(contents, kMaxPromptBytes) == Input::Found::too_much) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("the file is longer than {} MiB", kMaxPromptBytes >> 20));
    }
    std::string text = clean_saved_text(contents, ErrorCode::invalid_request);
    if (text.ends_with('\n')) text.pop_back();
    return text;
  } catch (const Error& error) {
    throw with_place(input.name(), error);
  }
}

}  // namespace cria::cli
