#include "engine/checkpoint/gguf/tensor_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/base/parsing.h"

namespace cria::gguf {
namespace {

const GgufLayout::Name* find_name(const std::vector<GgufLayout::Name>& names,
                                  std::string_view gguf) {
  const auto found = std::ranges::find(names, gguf, &GgufLayout::Name::gguf);
  return found == names.end() ? nullptr : &*found;
}

/// Before experts were stacked, ffn_up.3.weight held the fourth of ffn_up_exps. Its name in the
/// layer is that of the stack, with the 3 before the last word. `rest` is here "3.weight".
std::optional<std::string> lone_expert_name(const GgufLayout& layout, std::string_view module,
                                            std::string_view rest) {
  const std::optional<size_t> expert = parse_number<size_t>(take_field(rest, '.'));
  if (!expert) return std::nullopt;
  const auto* stack = find_name(layout.layer_tensors, fmt::format("{}_exps.weight", module));
  if (stack == nullptr) return std::nullopt;
  const std::string_view name = stack->transformers;
  const size_t dot = name.rfind('.');
  return fmt::format("{}.{}{}.{}", name.substr(0, dot), *expert, name.substr(dot), rest);
}

}  // namespace

RenamedTensors::RenamedTensors(std::string file_name, const Family& family,
                               const std::vector<HeadShape>& layer_heads,
                               const StoredTensors& stored)
    : file_name_(std::move(file_name)), biases_optional_(family.gguf.biases_optional) {
  for (const auto& [name, tensor] : stored) {
    if (family.gguf.has_longrope && (name == kShortFactors || name == kLongFactors)) continue;
    if (const GgufLayout::Name* known = find_name(family.gguf.tensors, name)) {
      add(std::string(known->transformers), {tensor, known->transposed});
    } else if (name != kRopeFreqs && !add_from_layer(family, layer_heads, tensor)) {
      tensor.file->fail_unsupported(fmt::format("the tensor {} has no place in a {} model",
                                                quote(name), family.gguf.architecture));
    }
  }
}

bool RenamedTensors::add_from_layer(const Family& family, const std::vector<HeadShape>& layer_heads,
                                    const StoredTensor& tensor) {
  std::string_view kind = tensor.record.name;  // what is left of blk.LAYER.MODULE.KIND
  if (take_field(kind, '.') != "blk") return false;
  const std::string_view layer = take_field(kind, '.');
  if (const GgufLayout::Name* known = find_name(family.gguf.layer_tensors, kind)) {
    add(fmt::format("{}{}.{}", family.prefixes.layers, layer, known->transformers), {tensor});
    return true;
  }
  const std::string_view module = take_field(kind, '.');
  if (const std::optional<std::string> name = lone_expert_name(family.gguf, module, kind)) {
    add(fmt::format("{}{}.{}", family.prefixes.layers, layer, *name), {tensor});
    return true;
  }
  if (kind != "weight" && kind != "bias") return false;

  const auto add_as = [&](std::string_view gguf_module, std::optional<Share> share,
                          int stored_rows) {
    const GgufLayout::Name* known = find_name(family.gguf.layer_modules, gguf_module);
    if (known == nullptr) return false;
    add(fmt::format("{}{}.{}.{}", family.prefixes.layers, layer, known->transformers, kind),
        {tensor, known->transposed, share, stored_rows});
    return true;
  };
  // A layer that the model lacks is refused later, by its tensors' names.
  const HeadShape& heads =
      layer_heads[std::min(parse_number<size_t>(layer).value_or(0), layer_heads.size() - 1)];
  const int run = family.gguf.interleaves_heads ? heads.head_dim : 0;
  const int queries = heads.q_width();
  const int keys = heads.kv_width();
  if (module == "attn_q") return add_as(module, Share{0, queries, run}, queries);
  if (module == "attn_k") return add_as(module, Share{0, keys, run}, keys);
  if (add_as(module, std::nullopt, 0)) return true;
  const int all = queries + 2 * keys;
  return module == "attn_qkv" && add_as("attn_q", Share{0, queries, run}, all) &&
         add_as("attn_k", Share{queries, keys, run}, all) &&
         add_as("attn_v", Share{queries + keys, keys}, all);
}

void RenamedTensors::add(const std::string& name, const Entry& entry) {
  const auto [place, is_new] = entries_.emplace(name, entry);
  if (is_new) return;
  entry.stored.file->fail(fmt::format("the tensors {} and {} hold the same weights",
                                      quote(place->second.stored.record.name),
                                      quote(entry.stored.record.name)));
}

std::vector<std::string> RenamedTensors::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry.first);
  return all;
}

Error RenamedTensors::error(const std::string& name, std::string_view problem) const {
  return {ErrorCode::invalid_checkpoint, fmt::format("{}: {} {}", file_name_, name, problem)};
}

const RenamedTensors::Entry& RenamedTensors::entry_of(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw error(name, "is missing from its tensors");
  return found->second;
}

Tensor RenamedTensors::locate_stack(const std::string& name, int count, int rows,
                                    int columns) const {
  return entry_of(name).stored.locate_stack(count, rows, columns);
}

Tensor RenamedTensors::locate(const std::string& name, int rows, int columns) const {
  if (biases_optional_ && name.ends_with(".bias") && !entries_.contains(name)) {
    return filled_vector(columns, 0);
  }
  const Entry& entry = entry_of(name);
  if (entry.share) {
    if (entry.share->count != (rows == 0 ? columns : rows))
      throw error(name, "does not suit its heads");
    return rows == 0 ? entry.stored.locate(0, entry.stored_rows, *entry.share)
                     : entry.stored.locate(entry.stored_rows, columns, *entry.share);
  }
  if (entry.transposed && rows != 0) return transposed(entry.stored.locate(columns, rows));
  return entry.stored.locate(rows, columns);
}

}  // namespace cria::gguf
