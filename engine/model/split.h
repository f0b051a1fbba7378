#pragma once

#include "engine/model/model.h"

namespace cria {

/// One of `count` devices' share of a model, for tensor parallelism. It has some of the heads and
/// some of each MLP's width, and all of the rest. So the last matmul of an `Attention`, an `Mlp` or
/// an expert gives one term of a sum over the devices; its bias and its norm apply to that sum.
/// Of the weights, only column orders and biases are read. Throws if the model does not divide.
Model share_of(const Model& model, int rank, int count);

}  // namespace cria
