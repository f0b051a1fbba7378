#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "tokenizer/chat/jinja/read_json.h"

namespace cria::testing {

inline const std::filesystem::path kChatData = std::filesystem::path(CRIA_TEST_DATA) / "chat";

inline chat::Value from_caller(std::string_view json) {
  chat::Budget budget;
  return chat::read_json(json, budget);
}

/// The lines of a file that make_expected.py wrote.
inline chat::Items read_records(const std::string& name) {
  chat::Items records;
  std::ifstream file(kChatData / name);
  for (std::string line; std::getline(file, line);) records.push_back(from_caller(line));
  return records;
}

}  // namespace cria::testing
