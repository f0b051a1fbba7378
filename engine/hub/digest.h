#pragma once

#include <filesystem>
#include <string_view>

namespace cria::hub {

/// Whether `file` has the hash that `etag` states. The Hub gives large files their SHA-256 and
/// the others their Git object id; any other etag is opaque, and every file matches it.
bool matches_etag(const std::filesystem::path& file, std::string_view etag);

}  // namespace cria::hub
