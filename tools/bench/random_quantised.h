#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/model.h"
#include "kernels/named_formats.h"

namespace cria::bench {

/// A matrix with random codes and scales, whose weights have a deviation of about `deviation`.
/// Each row follows from the seed and its index, so it takes no memory.
Tensor random_quantised(const NamedFormat& named, int rows, int columns, float deviation,
                        uint64_t seed);

/// What to make of one matrix.
struct MatrixRecipe {
  std::string_view format;  ///< One of `kNamedFormats`. Empty leaves the matrix as it is.
  int order_seed = 0;       ///< If it is not 0, it shuffles the columns, as GPTQ's act-order does.
};

/// Replaces each of `Model::matrices` in turn.
void change_matrices(Model& model, const std::function<Tensor(const Tensor&)>& change);

/// Gives those matrices random weights by these recipes, which repeat if they are too few.
void quantise_at_random(Model& model, const std::vector<MatrixRecipe>& recipes);

/// What `recipes_for` takes: "Q4_K_M", and the names of `kNamedFormats`.
std::vector<std::string> recipe_names();

/// The formats that a file of this name has in a Llama whose widths are multiples of 256.
std::vector<MatrixRecipe> recipes_for(std::string_view name, const Model& model);

}  // namespace cria::bench
