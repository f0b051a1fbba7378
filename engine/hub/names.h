#pragma once

#include <cstddef>
#include <string_view>

// Names from the user and from the server become paths in the cache, so each passes through here.
namespace cria::hub {

/// "name" or "owner/name", by the Hub's rules. No path that starts with '.', '/' or '~' is one.
bool is_repository_name(std::string_view text);

/// One path component that stays inside its folder.
bool is_safe_name(std::string_view text);

/// Safe names joined by '/'.
bool is_safe_path(std::string_view text);

/// Exactly `digits` lower-case hexadecimal digits.
bool is_hex(std::string_view text, std::size_t digits);

inline bool is_commit_hash(std::string_view text) { return is_hex(text, 40); }

/// `text` without any of `characters` at either end.
std::string_view trim(std::string_view text, std::string_view characters = " \t\r\n");

}  // namespace cria::hub
