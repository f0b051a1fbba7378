#pragma once

// What the readers of all tokenizer files share. They give only the cause of a failure:
// naming_file() puts the file's name in front.

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "engine/base/quote.h"

namespace cria::tokenizer {

[[noreturn]] void throw_damaged(const std::string& cause);

/// `what` is a noun phrase, such as `the normalizer "NFKC"`.
[[noreturn]] void throw_unsupported(const std::string& what);

/// A dangling link counts, so that it is reported rather than passed over.
bool is_present(const std::filesystem::path& path);

void naming_file(const std::filesystem::path& path, const std::function<void()>& read);

/// Refuses what cannot be a tokenizer's file: a folder, a huge file, a Git LFS pointer.
std::string read_contents(const std::filesystem::path& path);

}  // namespace cria::tokenizer
