#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/base/gguf.h"
#include "engine/checkpoint/source.h"

namespace cria {

/// Opens a later part of a split file. `name` is the first part's, with another number.
using OpenGgufPart = std::function<GgufFile(const std::string& name)>;

/// The other parts are opened when the settings or the tensors are first asked for. If a part has
/// no `file()`, its tensors give their shapes and formats, and must not be read.
std::unique_ptr<Source> open_gguf_source(GgufFile first, OpenGgufPart open_part);

}  // namespace cria
