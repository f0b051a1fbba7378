// Runs a folder's tokenizer for compare.py and bench.py: cria-tokenizer-driver encode|time FOLDER
//
// Standard input and output are records: a size in bytes, a newline, and that many bytes. Each one
// read is a text. `encode` answers each with its ids, then their decoded text. `time` answers once,
// with the CPU seconds that encoding them all took.

#include <ctime>
#include <exception>
#include <iostream>
#include <string>
#include <tuple>
#include <vector>

#include "cria/tokenizer.h"

namespace {

using cria::Tokenizer;

std::vector<std::string> read_records() {
  std::vector<std::string> records;
  for (std::streamsize size = 0; std::cin >> size;) {
    std::cin.ignore().read(records.emplace_back(size, '\0').data(), size);
  }
  return records;
}

void write_record(const std::string& record) { std::cout << record.size() << '\n' << record; }

void encode(const Tokenizer& tokenizer, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    const std::vector<int32_t> ids = tokenizer.tokenize(text);
    std::string spelled;
    for (const int32_t id : ids) spelled += std::to_string(id) + ' ';
    write_record(spelled);
    write_record(tokenizer.detokenize(ids));
  }
}

void time_encoding(const Tokenizer& tokenizer, const std::vector<std::string>& texts) {
  const std::clock_t start = std::clock();
  for (const std::string& text : texts) std::ignore = tokenizer.tokenize(text);
  write_record(std::to_string(static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string mode = argc == 3 ? argv[1] : "";
  if (mode != "encode" && mode != "time") {
    std::cerr << "usage: cria-tokenizer-driver encode|time FOLDER\n";
    return 2;
  }
  (mode == "encode" ? encode : time_encoding)(Tokenizer(argv[2]), read_records());
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
