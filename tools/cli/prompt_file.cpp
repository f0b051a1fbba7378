#include "tools/cli/prompt_file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <iostream>
#include <system_error>

#include "tokenizer/chat/limits.h"
#include "tokenizer/chat/saved_text.h"

namespace cria::cli {
namespace {

std::string read_all(std::istream& input, const std::string& name) {
  std::string contents;
  for (std::array<char, 65536> block{}; input;) {
    input.read(block.data(), block.size());
    contents.append(block.data(), input.gcount());
    if (contents.size() > chat::kMaxTextBytes) {
      chat::fail("the file is longer than {} MiB", chat::kMaxTextBytes >> 20);
    }
  }
  if (!input.eof() || std::ferror(stdin) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + name);
  }
  return contents;
}

/// The first line keeps its indentation, and the last its trailing spaces.
std::string without_blank_ends(const std::string& text) {
  constexpr std::string_view kBlank = " \t\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string::npos) return {};
  const size_t start = text.rfind('\n', first) + 1;
  return text.substr(start, text.find('\n', text.find_last_not_of(kBlank)) - start);
}

}  // namespace

std::string read_prompt_file(const std::string& path) {
  const bool piped = path == "-";
  const std::string name = piped ? "standard input" : path;
  std::ifstream file;
  if (!piped) file.open(path, std::ios::binary);
  try {
    return without_blank_ends(chat::clean_saved_text(read_all(piped ? std::cin : file, name)));
  } catch (const chat::Error& error) {
    throw error.in(name);
  }
}

}  // namespace cria::cli
