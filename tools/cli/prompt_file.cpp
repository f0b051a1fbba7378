#include "tools/cli/prompt_file.h"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <system_error>

#include "engine/base/errors.h"
#include "engine/base/saved_text.h"

namespace cria::cli {
namespace {

// The longest text that the engine takes.
constexpr size_t kMaxPromptBytes = size_t{16} << 20;

std::string read_all(std::istream& input, const std::string& name) {
  std::string contents;
  for (std::array<char, 65536> block{}; input;) {
    input.read(block.data(), block.size());
    contents.append(block.data(), input.gcount());
    if (contents.size() > kMaxPromptBytes) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("the file is longer than {} MiB", kMaxPromptBytes >> 20));
    }
  }
  if (!input.eof() || std::ferror(stdin) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + name);
  }
  return contents;
}

}  // namespace

std::string read_prompt_file(const std::string& path) {
  const bool piped = path == "-";
  const std::string name = piped ? "standard input" : path;
  std::ifstream file;
  if (!piped) file.open(path, std::ios::binary);
  try {
    std::string text =
        clean_saved_text(read_all(piped ? std::cin : file, name), ErrorCode::invalid_request);
    if (text.ends_with('\n')) text.pop_back();
    return text;
  } catch (const Error& error) {
    throw with_place(name, error);
  }
}

}  // namespace cria::cli
