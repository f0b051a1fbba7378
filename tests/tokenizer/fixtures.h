#pragma once

// The tiny tokenizers in tests/data/tokenizer, and what the reference libraries make of them.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cria/error.h"
#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

using Ids = std::vector<int32_t>;

struct ReferenceCase {
  std::optional<std::string> text;  // unset if the case is only about decoding
  Ids ids;
  Ids bare_ids;  // without special tokens
  std::string decoded;
};

struct PatternCase {
  std::string pattern;
  std::string text;
  std::vector<std::string> matches;  // those that are not empty
};

std::string read_fixture(const std::string& name);

/// A tokenizer.json after a JSON merge patch (RFC 7386).
std::string patched_json(const std::string& patch, const std::string& name = "byte_level.json");

/// Every copy of the file behind a reference in which one value has been replaced by `value`.
/// Of long lists only the first entries take part.
std::vector<std::string> with_each_value_replaced(const std::string& name,
                                                  const std::string& value);

std::shared_ptr<const Tokenizer> load(const std::filesystem::path& folder);

/// Loads a folder that holds just this file.
std::shared_ptr<const Tokenizer> load_file(const std::string& name, const std::string& contents);

std::vector<std::string> reference_names();
std::shared_ptr<const Tokenizer> load_reference(const std::string& name);
std::vector<ReferenceCase> reference_cases(const std::string& name);
std::vector<PatternCase> pattern_cases();

}  // namespace cria::tokenizer
