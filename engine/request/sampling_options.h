#pragma once

#include <map>
#include <vector>

#include "cria/request.h"
#include "kernels/sampling.h"

namespace cria {

/// Sets every field but the seed: as `asked`, else as the checkpoint `stated`, else cria's default.
/// Leaves the biases out.
SamplingOptions with_defaults(const SamplingOptions& asked, const SamplingOptions& stated);

/// Throws `Error`, naming the option, if one of these filled-in options is out of range.
void check_sampling(const SamplingOptions& options);

/// Throws `Error` if the checkpoint's own defaults are out of range.
void check_defaults(const SamplingOptions& stated);

/// The sampler's form of filled-in options with a seed: greedy if the temperature is 0 or less.
SampleRow make_row(const SamplingOptions& options, int vocab_size);

/// Throws `Error` if an id or a bias is out of range.
std::vector<TokenBias> make_biases(const std::map<Token, double>& logit_bias, int vocab_size);

}  // namespace cria
