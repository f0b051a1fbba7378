#include "tools/check/fitting.h"

#include <fmt/format.h>

#include <set>

#include "cria/error.h"
#include "engine/backend/cpu/host_memory.h"
#include "tools/bench/random_model.h"

namespace cria::check {
namespace {

/// Without making the weights.
int64_t parameters_of(const ModelConfig& config) {
  const Checkpoint empty =
      assemble_checkpoint(config, [](const std::string&, int rows, int columns) {
        return Tensor{nullptr, Dtype::bf16, std::max(rows, 1), columns};
      });
  // With no data, the head passes for the embedding.
  return empty.parameters() + (config.tied_embeddings ? 0 : std::ssize(empty.lm_head));
}

}  // namespace

std::vector<Candidate> random_candidates(bool for_gpu) {
  std::vector<Candidate> candidates;
  const auto add = [&](const std::string& name, const ModelConfig& config) {
    const int64_t parameters = parameters_of(config);
    // For a GPU, the host holds only the largest matrix, of which all are views.
    const int64_t held = for_gpu ? int64_t{config.vocab_size} * config.hidden_size : parameters;
    if (!candidates.empty() && held * sizeof(Bits16) > cpu::free_host_memory() / 2) return;
    candidates.push_back({"random weights in " + name, parameters,
                          [=] { return bench::random_checkpoint(config); }});
  };
  ModelConfig toy = bench::named_shape("smollm2-135m");
  toy.layers = 1;
  toy.vocab_size = 2048;
  add("one layer of smollm2-135m's shape, with a small vocabulary", toy);
  for (const char* name : {"smollm2-135m", "llama-3.2-1b", "llama-3.1-8b"}) {
    add(fmt::format("{}'s shape", name), bench::named_shape(name));
  }
  return candidates;
}

std::vector<Candidate> candidates_from(const Checkpoint& checkpoint, const std::string& name) {
  const int all = checkpoint.config.layers;
  std::vector<Candidate> candidates;
  for (const int layers : std::set{1, ceil_div(all, 4), all}) {
    Checkpoint part = checkpoint;
    part.layers.resize(layers);
    part.config.layers = layers;
    if (!part.config.windows.empty()) part.config.windows.resize(layers);
    candidates.push_back(
        {layers == all ? name : fmt::format("{}, cut to {} of its {} layers", name, layers, all),
         part.parameters(), [part] { return part; }});
  }
  return candidates;
}

Candidate climb(const std::vector<Candidate>& candidates, double limit,
                const std::function<double(const Candidate&)>& seconds_for) {
  auto last = candidates.begin();
  double seconds = seconds_for(*last);
  for (auto next = last + 1; next != candidates.end(); last = next++) {
    if (seconds * next->parameters / last->parameters > limit) break;
    try {
      seconds = seconds_for(*next);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      break;
    }
  }
  return *last;
}

}  // namespace cria::check
