#include "tools/check/fitting.h"

#include <fmt/format.h>

#include <set>

#include "cria/error.h"
#include "engine/base/host_limits.h"
#include "tools/bench/random_model.h"

namespace cria::check {

std::vector<Candidate> random_candidates(bool for_gpu, int devices) {
  std::vector<Candidate> candidates;
  const auto add = [&](const std::string& name, const bench::ModelShape& shape) {
    if (shape.attention.heads % devices != 0) return;
    const int64_t parameters = bench::made_up_checkpoint(config_json(shape)).model.parameters();
    // For a GPU, the host holds only the largest matrix, of which all are views.
    const int64_t held = for_gpu ? int64_t{shape.vocab_size} * shape.hidden_size : parameters;
    if (!candidates.empty() && held * sizeof(Bits16) > free_host_memory() / 2) return;
    candidates.push_back(
        {"random weights in " + name, parameters, [=] { return bench::random_checkpoint(shape); }});
  };
  bench::ModelShape toy = bench::named_shape("smollm2-135m");
  toy.layers = 1;
  toy.attention.heads *= devices;
  toy.vocab_size = 2048;
  add("one layer of smollm2-135m's shape, with a small vocabulary", toy);
  for (const char* name : {"smollm2-135m", "llama-3.2-1b", "llama-3.1-8b"}) {
    add(fmt::format("{}'s shape", name), bench::named_shape(name));
  }
  return candidates;
}

std::vector<Candidate> candidates_from(const Checkpoint& checkpoint, const std::string& name) {
  const int all = checkpoint.model.layer_count();
  std::vector<Candidate> candidates;
  for (const int layers : std::set{1, ceil_div(all, 4), all}) {
    Checkpoint part = bench::with_logits(checkpoint);
    part.model.layers.resize(layers);
    candidates.push_back(
        {layers == all ? name : fmt::format("{}, cut to {} of its {} layers", name, layers, all),
         part.model.parameters(), [part] { return part; }});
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
