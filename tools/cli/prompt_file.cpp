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

}  // namespace

std::string read_prompt_file(const std::string& path) {
  const bool piped = path == "-";
  const std::string name = piped ? "standard input" : path;
  std::ifstream file;
  if (!piped) file.open(path, std::ios::binary);
  try {
    std::string text = chat::clean_saved_text(read_all(piped ? std::cin : file, name));
    if (text.ends_with('\n')) text.pop_back();
    return text;
  } catch (const chat::Error& error) {
    throw error.in(name);
  }
}

}  // namespace cria::cli
