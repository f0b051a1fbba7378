#pragma once

namespace cria {

/// The hub library puts a file of this name in each folder of a preview whose weights are
/// stand-ins, and `Engine` refuses such a folder.
inline constexpr const char* kPreviewMark = ".cria-preview";

}  // namespace cria
