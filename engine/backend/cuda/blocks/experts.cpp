#include "engine/backend/cuda/blocks/experts.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/projection.h"
#include "engine/backend/cuda/sum_over_gpus.h"

namespace cria::cuda {
namespace {

int splits_of(const Experts& block) {
  return expert_splits(block.experts.front().down.rows, block.chosen);
}

float* routed_output(const StepContext& context, size_t width) {
  return context.workspace.experts.outputs + context.step.token_count * width;
}

/// Five launches. Adds the routed sum to the residual stream, or else writes it to `outputs`.
struct RunExperts {
  Loader::Norm norm, router_norm;
  StackedMatrix router;
  RoutingRule rule;
  const float* expert_gains;
  StackedMatrix up;  // after the gate's rows
  StackedMatrix down;
  Epilogue::Kind activation;
  float hidden_multiplier;
  int splits;
  bool adds;

  void operator()(StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const ExpertSpace& space = workspace.experts;
    const Dtype dtype = context.dtype;
    Routing routing = space.routing;
    routing.rule = rule;
    routing.tokens = context.step.token_count;

    project_normalised(context, router_norm, router, {routing.tokens},
                       {.floats = space.logits, .stride = static_cast<size_t>(rule.experts)});
    route(context.queue,
          {.logits = space.logits,
           .expert_gains = expert_gains,
           .cache_indices = context.step.cache_indices,
           .norm = {.residual = workspace.residual, .gain = norm.gain, .epsilon = norm.epsilon},
           .width = up.columns,
           .dtype = dtype,
           .normalised = workspace.normalised},
          routing);
    project_experts(context, up, {.routing = routing, .x = workspace.normalised, .by_token = true},
                    /*splits=*/1,
                    {.kind = activation,
                     .halves = workspace.hidden,
                     .stride = static_cast<size_t>(down.columns),
                     .dtype = dtype,
                     .multiplier = hidden_multiplier});
    project_experts(context, down, {.routing = routing, .x = workspace.hidden}, splits,
                    {.floats = workspace.products, .stride = static_cast<size_t>(down.rows)});
    mix_experts(context.queue, routing, {workspace.products, splits, down.rows},
                adds && context.keeps_residual(),
                adds ? workspace.residual : routed_output(context, down.rows));
    if (adds && context.peers != nullptr) {
      sum_over_gpus(context, workspace.residual, routing.tokens, down.rows);
    }
  }
};

/// Writes to `outputs`.
struct ProjectShared {
  StackedMatrix down;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    project(context, down, workspace.hidden, context.step.token_count,
            {.floats = workspace.experts.outputs, .stride = static_cast<size_t>(down.rows)});
  }
};

struct AddBoth {
  Loader::Norm shared_norm, routed_norm, output_norm;
  const float* residual_gain;
  int width;

  void operator()(StepContext& context) const {
    float* outputs = context.workspace.experts.outputs;
    if (context.peers != nullptr)
      sum_over_gpus(context, outputs, 2 * context.step.token_count, width);
    add_normalised_sum(context.queue, {outputs, shared_norm.gain, shared_norm.epsilon},
                       {routed_output(context, width), routed_norm.gain, routed_norm.epsilon},
                       {.gain = output_norm.gain,
                        .epsilon = output_norm.epsilon,
                        .residual = context.workspace.residual,
                        .residual_gain = residual_gain},
                       context.step.token_count, width);
  }
};

}  // namespace

void add_block(const Experts& block, PassBuilder& builder) {
  Loader& load = builder.load;
  const std::optional<Experts::Shared>& shared = block.shared;
  if (shared) {
    add_mlp_input(shared->mlp, builder);
    builder.pass.add("mlp_out", ProjectShared{load.matrix(shared->mlp.down.weight)});
  }
  using Expert = Experts::Expert;
  const Expert& first = block.experts.front();
  const Loader::Norm norm = load.norm(block.norm);
  builder.pass.add(
      "experts",
      RunExperts{
          .norm = norm,
          .router_norm = block.router_norm.gain.empty() ? norm : load.norm(block.router_norm),
          .router = load.matrix(block.router),
          .rule = block.rule(),
          .expert_gains = load.vector(block.expert_gains),
          .up = load.experts(block, {&Expert::gate, &Expert::up}, first.gate.rows),
          .down = load.experts(block, {&Expert::down}),
          .activation = epilogue_for(block.activation),
          .hidden_multiplier = block.hidden_multiplier,
          .splits = splits_of(block),
          .adds = !shared});
  if (!shared) return;
  builder.pass.add(
      "experts",
      AddBoth{load.norm(shared->mlp.output_norm), load.norm(shared->routed_norm),
              load.norm(shared->output_norm), load.vector(shared->residual_gain), first.down.rows});
}

ScratchWidths scratch_widths(const Experts& block, const BackendOptions& options) {
  const Experts::Expert& first = block.experts.front();
  const int width = first.up.rows;
  const bool fused = std::ranges::all_of(block.experts, [&](const Experts::Expert& expert) {
    return surely_share_a_matmul({&expert.gate, &expert.up}, width);
  });
  const int products =
      block.chosen * std::max(fused ? 0 : 2 * width, splits_of(block) * first.down.rows);
  const ScratchWidths own{block.chosen * width, products, products};
  return block.shared ? wider(own, scratch_widths(block.shared->mlp, options)) : own;
}

bool has_shared_mlp(const Model& model) {
  const auto has_one = [](const Experts* block) { return block->shared.has_value(); };
  return std::ranges::any_of(model.blocks_of<Experts>(), has_one);
}

ExpertSpace::ExpertSpace(DeviceMemory& memory, const Model& model, int step_tokens)
    : routing{.rule = model.widest_routing(), .tokens = step_tokens} {
  if (routing.rule.experts == 0) return;
  const size_t tokens = step_tokens;
  logits = memory.allocate<float>(tokens * routing.rule.experts);
  routing.choices = memory.allocate<ExpertChoice>(routing.places());
  routing.place_tokens = memory.allocate<int32_t>(routing.places());
  routing.runs = memory.allocate<ExpertRun>(routing.most_runs());
  routing.counts = memory.allocate<int32_t>(routing.rule.experts);
  routing.arrivals = memory.allocate_zeroed<unsigned>(1);
  if (has_shared_mlp(model)) outputs = memory.allocate<float>(2 * tokens * model.hidden_size());
}

}  // namespace cria::cuda
