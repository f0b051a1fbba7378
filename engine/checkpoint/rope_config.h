#pragma once

namespace cria {

class JsonObject;

struct RopeConfig {
  enum class Scaling { none, linear, llama3, yarn };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  // For llama3.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  int original_context = 0;  ///< For yarn too.
  // For yarn: dimensions that make between so many turns in the original context are blended.
  double fast_turns = 32;
  double slow_turns = 1;
  bool whole_dimensions = true;  ///< Whether the blend's bounds are rounded outwards.
  double attention_factor = 1;   ///< Multiplies the cosines and sines.
};

/// transformers 4 writes rope_theta beside rope_scaling; transformers 5 has rope_parameters.
RopeConfig read_rope(const JsonObject& json, int max_context);

}  // namespace cria
