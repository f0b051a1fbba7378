#include "engine/runtime/model_info.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/backend/cache_layout.h"
#include "engine/model/split.h"

namespace cria {
namespace {

std::vector<std::string> weight_formats_of(const Model& model, Dtype dtype) {
  const std::string unquantised = dtype == Dtype::bf16 ? "BF16" : "F16";
  std::map<std::string, size_t> weights;
  for (const Tensor* matrix : model.matrices()) {
    weights[matrix->quantised ? matrix->quantised->name : unquantised] += matrix->size();
  }
  std::vector<std::string> names;
  names.reserve(weights.size());
  for (const auto& entry : weights) names.push_back(entry.first);
  std::ranges::sort(names, std::greater(),
                    [&](const std::string& name) { return std::pair(weights.at(name), name); });
  return names;
}

}  // namespace

ModelInfo describe_model(const Checkpoint& checkpoint, const BackendOptions& options) {
  const auto& [model, generation, embedding] = checkpoint;
  ModelInfo info;
  info.architecture = model.architecture;
  info.parameters = model.parameters();
  info.layers = model.layer_count();
  info.vocab_size = model.vocab_size();
  info.eos_tokens = generation.eos_tokens;
  info.dtype = name_of(options.dtype);
  info.weight_bytes = model.weight_bytes();
  info.sampling = generation.sampling;
  info.has_max_tokens = generation.max_new_tokens || generation.max_length;
  info.file_format = model.file_format;
  info.weight_formats = weight_formats_of(model, options.dtype);
  info.cache_bytes_per_token = CacheLayout(model, options).token_bytes();
  info.kv_dtype = options.eight_bit_cache ? "int8" : "auto";
  if (embedding) info.embedding = embedding->defaults;
  return info;
}

ModelInfo describe_model(const Checkpoint& checkpoint, const BackendOptions& options,
                         const BackendInfo& backend, const Capacity& draft) {
  const Capacity& capacity = backend.capacity;
  ModelInfo info = describe_model(checkpoint, options);
  info.device = backend.device;
  info.device_name = backend.device_name;
  info.max_context = capacity.context;
  info.kv_tokens = capacity.tokens_in(capacity.pages);
  info.weight_bytes = capacity.weight_bytes + draft.weight_bytes;
  if (backend.gpus > 1) {
    const Model share = share_of(checkpoint.model, 0, backend.gpus);
    info.cache_bytes_per_token = CacheLayout(share, options).token_bytes();
  }
  info.offloaded_bytes = backend.offloaded_bytes;
  info.bus_tokens_per_second = backend.bus_tokens_per_second;
  info.cache_bytes = capacity.cache_bytes() + draft.cache_bytes();
  info.working_bytes = capacity.working_bytes + draft.working_bytes;
  return info;
}

}  // namespace cria
