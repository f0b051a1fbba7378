#include "tools/console/console.h"

#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace cria::console {

void print(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  flush_output();
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void show(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void report(std::string_view message) { show(fmt::format("cria: {}\n", message)); }

}  // namespace cria::console
