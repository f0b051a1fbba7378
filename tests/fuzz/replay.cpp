// Stands in for libFuzzer's main, so that any compiler can replay inputs: cria-fuzz-NAME FILE...

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include "tests/support/temp_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a failed input
  for (int i = 1; i < argc; ++i) {
    std::cerr << argv[i] << '\n';
    if (!std::filesystem::is_regular_file(argv[i])) return 1;
    // A string's terminator would hide a read just past the end from AddressSanitizer.
    const std::string text = cria::testing::read_file(argv[i]);
    const std::vector<uint8_t> bytes(text.begin(), text.end());
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
  return argc > 1 ? 0 : 1;
}
