#include "tools/bench/random_quantised.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <ranges>
#include <set>
#include <stdexcept>

namespace cria::bench {
namespace {

using Generator = std::mt19937_64;

/// About the deviation of value(code) - zero, for uniform codes.
float spread_of(const WeightFormat& format) {
  if (format.values == WeightFormat::Values::e4m3) return 100;
  if (format.values == WeightFormat::Values::iq4) return 67;
  return 0.29F * static_cast<float>(1 << format.bits);
}

void fill_codes(const WeightFormat& format, Generator& random, std::vector<uint8_t>& codes) {
  const uint64_t mask = 0x0101010101010101U * ((1U << format.bits) - 1);
  for (size_t column = 0; column < codes.size(); column += sizeof(mask)) {
    const uint64_t eight = random() & mask;
    std::memcpy(&codes[column], &eight, sizeof(eight));
  }
  if (format.values != WeightFormat::Values::e4m3) return;
  for (uint8_t& code : codes) code -= (code & 0x7F) == 0x7F ? 1 : 0;  // no NaN
}

void fill_scales(const WeightFormat& format, float deviation, Generator& random,
                 QuantisedRow& row) {
  const auto near = [&](float value) {
    return value * std::uniform_real_distribution<float>(0.75F, 1.25F)(random);
  };
  const auto rounded = [](float value, Dtype type) {
    return type == Dtype::f32 ? value : widen(narrow(value, type), type);
  };
  const auto middle = static_cast<float>((1 << format.bits) - 1) / 2;
  const float factor = format.factor_bits == 8 ? 48 : format.nested() ? 12 : 1;
  // As in real files, a scale may be negative where there is no offset.
  const auto sign = [&] { return row.offsets.empty() && random() % 2 == 0 ? -1.0F : 1.0F; };
  const float scale = deviation / spread_of(format) / factor;

  for (float& value : row.scales) value = rounded(sign() * near(scale), format.scale_type);
  for (float& value : row.offsets) value = rounded(-near(middle * scale), Dtype::f16);
  for (uint8_t& value : row.zeros) value = static_cast<uint8_t>(near(middle));
  for (int8_t& value : row.scale_factors) value = static_cast<int8_t>(sign() * near(factor));
  for (int8_t& value : row.offset_factors) value = static_cast<int8_t>(near(factor));
}

const NamedFormat& format_named(std::string_view name) {
  const auto* found = std::ranges::find(kNamedFormats, name, &NamedFormat::name);
  if (found != std::end(kNamedFormats)) return *found;
  throw std::invalid_argument("no format has the name " + std::string(name));
}

Tensor with_shuffled_columns(Tensor tensor, int seed) {
  Quantised shuffled = *tensor.quantised;
  shuffled.may_reorder = true;
  shuffled.column_order = [columns = tensor.columns, seed] {
    std::vector<int32_t> order(columns);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, Generator(seed));
    return order;
  };
  tensor.quantised = std::make_shared<Quantised>(std::move(shuffled));
  return tensor;
}

}  // namespace

Tensor random_quantised(const NamedFormat& named, int rows, int columns, float deviation,
                        uint64_t seed) {
  const auto read = [format = named.format, deviation, seed](int first,
                                                             std::span<QuantisedRow> wanted) {
    for (QuantisedRow& row : wanted) {
      Generator random(seed << 24 ^ first++);
      fill_codes(format, random, row.codes);
      fill_scales(format, deviation, random, row);
    }
  };
  return {.rows = rows,
          .columns = columns,
          .quantised = std::make_shared<Quantised>(Quantised{.name = std::string(named.name),
                                                             .format = named.format,
                                                             .open = [read] { return read; }})};
}

void change_matrices(Model& model, const std::function<Tensor(const Tensor&)>& change) {
  // The pointers are const, but the model that they point into is not.
  for (const Tensor* matrix : model.matrices()) *const_cast<Tensor*>(matrix) = change(*matrix);
}

void quantise_at_random(Model& model, const std::vector<MatrixRecipe>& recipes) {
  std::map<const Tensor*, const Tensor*> leaders;  // for a later expert's matrix, the first one's
  std::set<const Tensor*> routers;
  for (const Experts* block : model.blocks_of<Experts>()) {
    routers.insert(&block->router);
    const Experts::Expert& first = block->experts.front();
    for (const Experts::Expert& later : block->experts | std::views::drop(1)) {
      leaders.insert(
          {{&later.gate, &first.gate}, {&later.up, &first.up}, {&later.down, &first.down}});
    }
  }
  std::map<const Tensor*, MatrixRecipe> given;
  size_t count = 0;
  change_matrices(model, [&](const Tensor& matrix) {
    if (routers.contains(&matrix)) return matrix;
    ++count;
    const auto leader = leaders.find(&matrix);
    if (leader == leaders.end()) given.emplace(&matrix, recipes[given.size() % recipes.size()]);
    MatrixRecipe& recipe = given.at(leader == leaders.end() ? &matrix : leader->second);
    if (recipe.format.empty()) return matrix;
    // Each output is then as large as an input. With more, attention magnifies every rounding.
    const float deviation = 1 / std::sqrt(static_cast<float>(matrix.columns));
    const Tensor made = random_quantised(format_named(recipe.format), matrix.rows, matrix.columns,
                                         deviation, count);
    return recipe.order_seed == 0 ? made : with_shuffled_columns(made, recipe.order_seed++);
  });
}

std::vector<std::string> recipe_names() {
  std::vector<std::string> names = {"Q4_K_M"};
  for (const NamedFormat& named : kNamedFormats) names.emplace_back(named.name);
  return names;
}

std::vector<MatrixRecipe> recipes_for(std::string_view name, const Model& model) {
  if (name != "Q4_K_M") return {{format_named(name).name}};
  // llama.cpp gives Q6_K to the head, and to v and down in half of the layers: the first and last
  // eighths, and every third one between.
  const MatrixRecipe most{"Q4_K"};
  const MatrixRecipe finer{"Q6_K"};
  std::vector<MatrixRecipe> recipes = {model.tied() ? finer : most};
  const int layers = model.layer_count();
  for (int layer = 0; layer < layers; ++layer) {
    const bool favoured =
        layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
    const MatrixRecipe& some = favoured ? finer : most;
    recipes.insert(recipes.end(), {most, most, some, most, most, most, some});
  }
  recipes.push_back(finer);
  return recipes;
}

}  // namespace cria::bench
