#pragma once

// What the readers of all tokenizer files share. They give only the cause of a failure: load()
// puts the file's name in front.

#include <filesystem>
#include <string>
#include <string_view>

namespace cria::tokenizer {

[[noreturn]] void throw_damaged(const std::string& cause);

/// `what` is a noun phrase, such as `the normalizer "NFKC"`.
[[noreturn]] void throw_unsupported(const std::string& what);

/// UTF-8 from a file, made fit for a one-line message: quoted, escaped and cut short.
std::string quote(std::string_view text);

/// Refuses what cannot be a tokenizer's file: a folder, a huge file, a Git LFS pointer.
std::string read_contents(const std::filesystem::path& path);

}  // namespace cria::tokenizer
