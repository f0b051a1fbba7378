#include "kernels/cuda/tuning.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <stdexcept>

namespace cria::cuda {

// Users keep these names in their environments, so two of them still say "steps" for k-tiles.
std::vector<Knob> tuning_knobs() {
  return {{"dependent_launch", &Tuning::dependent_launch, {0, 1}},
          {"even_blocks", &Tuning::even_blocks, {0, 1}},
          {"lead_steps", &Tuning::lead_k_tiles, {1, 2, 4, 6, 8, 12, 1000}},
          {"prefetch_steps", &Tuning::prefetch_k_tiles, {0, 2, 4, 8}},
          {"attention_prefetch", &Tuning::attention_prefetch, {0, 1}},
          {"narrow_stages", &Tuning::narrow_stages, {2, 3, 4, 5, 6}},
          {"wide_stages", &Tuning::wide_stages, {3, 4, 5, 6, 8}},
          {"narrow_tokens", &Tuning::narrow_tokens, {1, 4, 8}},
          {"norm_tokens", &Tuning::norm_tokens, {0, 1, 4}},
          {"norm_adds", &Tuning::norm_adds, {0, 1}},
          {"carveout", &Tuning::carveout, {-1, 70, 100}},
          {"wide_tokens", &Tuning::wide_tokens, {32, 64}},
          {"attention_blocks", &Tuning::attention_blocks, {1, 2, 3, 4}},
          {"own_tokens", &Tuning::own_tokens, {0, 32, 64, 128, 256}}};
}

void Tuning::set(std::string_view settings) {
  const std::vector<Knob> knobs = tuning_knobs();
  while (!settings.empty()) {
    const std::string_view entry = settings.substr(0, settings.find(','));
    settings.remove_prefix(std::min(entry.size() + 1, settings.size()));
    const auto knob = std::ranges::find(knobs, entry.substr(0, entry.find('=')), &Knob::name);
    if (knob == knobs.end())
      throw std::invalid_argument(
          fmt::format("CRIA_CUDA_TUNING has an unknown setting, '{}'", entry));
    const auto value = std::ranges::find_if(
        knob->values, [&](int known) { return entry == fmt::format("{}={}", knob->name, known); });
    if (value == knob->values.end()) {
      throw std::invalid_argument(fmt::format("in CRIA_CUDA_TUNING, {} must be one of {}",
                                              knob->name, fmt::join(knob->values, ", ")));
    }
    this->*knob->field = *value;
  }
}

std::string Tuning::to_string() const {
  std::vector<std::string> entries;
  for (const Knob& knob : tuning_knobs()) {
    entries.push_back(fmt::format("{}={}", knob.name, this->*knob.field));
  }
  return fmt::format("{}", fmt::join(entries, ","));
}

}  // namespace cria::cuda
