#pragma once

// Which of a repository's GGUF files a name such as Q4_K_M means. A file's own name is all there is
// to go by.

#include <string>
#include <string_view>
#include <vector>

namespace cria::hub {

bool has_gguf_extension(std::string_view name);

/// Those of `files` that are models: no projector or importance matrix, and of a split file only
/// the first part.
std::vector<std::string> gguf_models(const std::vector<std::string>& files);

/// The models that `tag` names, in any case: by a part of the name, or by the whole of it. An empty
/// tag is Q4_K_M, else Q8_0. There are several only if it cannot tell them apart.
std::vector<std::string> find_tagged(const std::vector<std::string>& models, std::string_view tag);

/// A tag for which `find_tagged` gives this one of `models` alone: its type, or else its name.
std::string tag_of(const std::string& model, const std::vector<std::string>& models);

/// Every part of the model, in order.
std::vector<std::string> gguf_parts(const std::string& model);

}  // namespace cria::hub
