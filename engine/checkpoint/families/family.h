#pragma once

#include <family_list.h>

#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "engine/checkpoint/config_values.h"
#include "engine/checkpoint/families/gguf_layout.h"
#include "engine/checkpoint/tensor_finder.h"
#include "engine/model/model.h"

namespace cria {

/// How one family's settings and tensors make a `Model`. transformers is the specification: its
/// configuration class gives the defaults, and its model class the arithmetic.
struct Family {
  std::vector<std::string_view> model_types;
  std::string_view generating_class;  ///< As config.json's `architectures` names it.
  /// Refuses, by name, a key that would change the arithmetic and that it does not implement.
  Model (*read)(const JsonView& config, TensorFinder& tensors);
  TensorPrefixes prefixes;
  GgufLayout gguf;
  /// Each `model_type` that holds a text model beside a vision or audio tower. Its `text_config` is
  /// of the same entry of `model_types`, unless it names another.
  std::vector<std::string_view> multimodal_types;
  bool reads_per_layer_config = false;  ///< Otherwise that key is refused.
};

/// For the refusal of a `model_type` or a GGUF architecture: more words, if it names an encoder, as
/// most embedding models' do.
inline const char* note_if_encoder(std::string_view name) {
  const bool is_encoder = name.find("bert") != std::string_view::npos || name == "mpnet" ||
                          name == "electra" || name == "t5encoder";
  return is_encoder ? ": it is an encoder" : "";
}

}  // namespace cria
