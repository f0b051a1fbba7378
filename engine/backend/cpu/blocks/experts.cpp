#include "engine/backend/cpu/blocks/experts.h"

#include <algorithm>
#include <optional>

#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"
#include "kernels/cpu/norm.h"
#include "kernels/cpu/routing.h"

namespace cria::cpu {
namespace {

/// Leaves each place's output in `projected`.
struct RunExperts {
  Loader::Norm norm, router_norm;
  Loader::Linear router;
  RoutingRule rule;
  Loader::Vector expert_gains;
  Loader::Matrix up;  // each expert's gate, then its up
  Loader::Matrix down;
  Activate activate;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const std::span<const ExpertRun> runs = route(context);
    const int places = context.tokens() * rule.chosen;
    MatmulInput input = context.input(workspace.normalised, places);
    input.rows = workspace.experts.place_tokens.data();
    expert_matmul(context.pool, up, 2, runs, input,
                  {.data = workspace.projected.data(), .stride = 2 * activate.width});
    activate(context, places);
    expert_matmul(context.pool, down, 1, runs, context.input(workspace.hidden, places),
                  {.data = workspace.projected.data(), .stride = workspace.hidden_size});
  }

  /// Also leaves the experts' input in `normalised`.
  [[nodiscard]] std::span<const ExpertRun> route(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const ExpertSpace& space = workspace.experts;
    // A near tie decides which weights run at all, so the router's input is never rounded.
    StepContext exact = context;
    exact.rounding = {};
    const bool has_own_norm = !router_norm.gain.empty();
    project_normalised(exact, has_own_norm ? router_norm : norm, router, rule.experts);
    context.pool.run(context.tokens(), [&](size_t token) {
      choose_experts(rule, &workspace.projected[token * rule.experts], expert_gains,
                     &space.choices[token * rule.chosen]);
      if (has_own_norm) normalise(workspace, norm, token, token);
    });
    return sort_choices(rule, {space.choices.data(), context.step.tokens.size() * rule.chosen},
                        space.place_tokens.data(), space.runs.data());
  }
};

/// Adds a token's outputs to `sum`, by their weights and in the order of its choices.
void add_outputs(const Workspace& workspace, size_t token, size_t chosen, float* sum) {
  const size_t width = workspace.hidden_size;
  for (const ExpertChoice& choice : std::span(&workspace.experts.choices[token * chosen], chosen)) {
    add_multiple(&workspace.projected[choice.place * width], choice.weight, width, sum);
  }
}

struct AddRouted {
  size_t chosen;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    context.pool.run(context.tokens(), [&](size_t token) {
      add_outputs(workspace, token, chosen, &workspace.residual[token * workspace.hidden_size]);
    });
  }
};

/// Writes the routed sum, normalised, to `routed`.
struct KeepRouted {
  size_t chosen;
  Loader::Norm norm;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const auto width = static_cast<int>(workspace.hidden_size);
    context.pool.run(context.tokens(), [&](size_t token) {
      float* sum = &workspace.routed[token * width];
      std::fill_n(sum, width, 0.0F);
      add_outputs(workspace, token, chosen, sum);
      rms_norm(sum, norm.gain.data(), width, norm.epsilon, sum);
    });
  }
};

/// Ends the shared MLP, and adds its output and `routed` to the residual stream.
struct AddBoth {
  Loader::Matrix down;
  Loader::Norm shared_norm, output_norm;
  Loader::Vector residual_gain;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const size_t width = workspace.hidden_size;
    matmul(context.pool, down, context.input(workspace.hidden, context.tokens()),
           {.data = workspace.normalised.data(), .stride = width});
    context.pool.run(context.tokens(), [&](size_t token) {
      float* sum = &workspace.normalised[token * width];
      rms_norm(sum, shared_norm.gain.data(), static_cast<int>(width), shared_norm.epsilon, sum);
      add_multiple(&workspace.routed[token * width], 1, width, sum);
      add_normalised(workspace, token, output_norm, 1, residual_gain);
    });
  }
};

}  // namespace

void add_block(const Experts& block, PassBuilder& builder) {
  Loader& load = builder.load;
  using Expert = Experts::Expert;
  builder.pass.add("experts",
                   RunExperts{.norm = load.norm(block.norm),
                              .router_norm = load.norm(block.router_norm),
                              .router = {load.matrix(block.router)},
                              .rule = block.rule(),
                              .expert_gains = load.vector(block.expert_gains),
                              .up = load.experts(block, {&Expert::gate, &Expert::up}),
                              .down = load.experts(block, {&Expert::down}),
                              .activate = {block.activation, block.hidden_multiplier,
                                           static_cast<size_t>(block.experts.front().up.rows)}});
  const size_t chosen = block.chosen;
  if (!block.shared) return builder.pass.add("experts", AddRouted{chosen});
  const Experts::Shared& shared = *block.shared;
  builder.pass.add("experts", KeepRouted{chosen, load.norm(shared.routed_norm)});
  add_mlp_input(shared.mlp, builder);
  builder.pass.add("mlp_out",
                   AddBoth{load.matrix(shared.mlp.down.weight), load.norm(shared.mlp.output_norm),
                           load.norm(shared.output_norm), load.vector(shared.residual_gain)});
}

ScratchWidths scratch_widths(const Experts& block) {
  const size_t chosen = block.chosen;
  const size_t width = block.experts.front().up.rows;
  const size_t hidden_size = block.experts.front().down.rows;
  const ScratchWidths own{
      .projected = std::max(chosen * std::max(2 * width, hidden_size), block.experts.size()),
      .hidden = chosen * width,
      .staged = chosen * hidden_size,
      .routed = block.shared ? hidden_size : 0};
  return block.shared ? wider(own, scratch_widths(block.shared->mlp)) : own;
}

ExpertSpace::ExpertSpace(const Model& model, size_t step_tokens) {
  const RoutingRule widest = model.widest_routing();
  choices = Buffer<ExpertChoice>(step_tokens * widest.chosen);
  place_tokens = Buffer<int32_t>(choices.size());
  runs = Buffer<ExpertRun>(widest.experts);
}

}  // namespace cria::cpu
