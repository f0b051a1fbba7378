#pragma once

// Code that links CUDA is kept in modules, which are loaded on first use, so that everything else
// starts on a machine with no CUDA libraries.

#include <filesystem>
#include <string>

namespace cria {

/// What a module exports, under the name `cria_module`.
template <class Entry>
struct Module {
  /// Modules share C++ types with the library, so they must be of one release.
  const char* version;
  Entry* entry;
};

/// Where the module of this file name is, or should be: beside the file that holds this code or,
/// if that is an installed program, among the libraries.
std::filesystem::path module_path(const char* name);

/// The `Module` in that file. Null, with the reason, if it cannot be loaded.
const void* open_module(const char* name, std::string& why_not);

template <class Entry>
Entry* load_module(const char* name, std::string& why_not) {
  const auto* module = static_cast<const Module<Entry>*>(open_module(name, why_not));
  return module != nullptr ? module->entry : nullptr;
}

}  // namespace cria
