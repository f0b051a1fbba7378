// The forward pass beside the reference's. To bring a kernel into it, add a model that needs the
// kernel to `trial_models`, or a step that does to `trial_steps`.

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "tools/bench/random_model.h"
#include "tools/bench/random_quantised.h"
#include "tools/check/reference.h"

namespace cria::check {
namespace {

constexpr int kMostRows = 72;
constexpr int kCacheTokens = 320;

struct TrialModel {
  const char* name;
  /// Three times the worst row's error, as measured with matmuls' inputs rounded to bf16, or to
  /// int8 if it is quantised.
  double coarse_limit;
  void (*change)(bench::ModelShape&);  ///< From `small_shape`.
  bool reproducible = false;           ///< Our matmul then takes the steps that cuBLAS would.
  /// For the embedding, each layer's q, k, v, output, gate, up and down, its experts' gate, up
  /// and down, and the head.
  std::vector<bench::MatrixRecipe> quantised = {};
};

std::vector<TrialModel> trial_models() {
  return {{"llama", 4.5e-2,
           [](bench::ModelShape& shape) {
             shape.vocab_size = 16411;        // so many rows that k is not split
             shape.intermediate_size = 2120;  // so long a k that a matmul reuses its stages
             shape.mlp_bias = true;
           }},
          {"mistral", 7e-2,
           [](bench::ModelShape& shape) {
             shape.architecture = "mistral";
             shape.hidden_size = 520;  // every warp of a matmul has a part of k
             shape.attention = {1, 1, 128};
             shape.windows = {133};  // wider than a chunk of keys
           },
           true},
          {"qwen3", 7e-2,
           [](bench::ModelShape& shape) {
             shape.architecture = "qwen3";
             shape.layers = 2;
             shape.attention = {4, 2, 128};
             shape.attention_bias = true;
             shape.windows = {37, 0};
             shape.rope = {.scaling = Rope::Scaling::yarn,
                           .factor = 4,
                           .original_context = 128,
                           .attention_factor = 1.25};
           }},
          {"gpt2", 1.5e-2,
           [](bench::ModelShape& shape) {
             shape.architecture = "gpt2";
             shape.hidden_size = 128;
             shape.attention = {2, 2, 64};
             shape.tied_embeddings = true;
           }},
          {"experts", 1.3e-2,
           [](bench::ModelShape& shape) {
             shape.architecture = "qwen3_moe";
             shape.routing = {.experts = 6, .chosen = 3, .renormalises = false};
           }},
          {"gemma4", 6e-2,
           [](bench::ModelShape& shape) {
             shape.architecture = "gemma4_text";
             shape.layers = 2;
             shape.attention = {2, 1, 16};
             shape.more_keys = R"({"layer_types": ["full_attention", "full_attention"],
                 "global_head_dim": 16, "attention_k_eq_v": true, "num_kv_shared_layers": 1,
                 "hidden_size_per_layer_input": 24, "vocab_size_per_layer_input": 301})";
           }},
          {"quantised_experts",
           2.5e-2,
           [](bench::ModelShape& shape) {
             shape.architecture = "gemma4_text";
             shape.hidden_size = 96;
             shape.intermediate_size = 32;
             shape.tied_embeddings = true;
             shape.routing = {.experts = 7, .chosen = 2};
             shape.more_keys = R"({"global_head_dim": 16, "enable_moe_block": true,
                 "hidden_size_per_layer_input": 0})";
           },
           false,
           {{}, {}, {}, {}, {}, {}, {}, {}, {"AWQ", 1}, {"Q4_0"}, {"GPTQ8", 11}}},
          {"superblocks",
           7e-2,
           [](bench::ModelShape& shape) {
             shape.hidden_size = 256;
             shape.intermediate_size = 2304;  // a warp's part of k is more than one stage
             shape.attention = {4, 1, 64};
           },
           false,
           {{"Q6_K"},
            {"Q4_K"},
            {"Q5_K"},
            {"Q6_K"},
            {"Q3_K"},
            {"Q2_K"},
            {"Q2_K"},
            {"Q4_K"},
            {"IQ4_XS"}}},
          {"groups",
           7e-2,
           [](bench::ModelShape& shape) {
             shape.hidden_size = 160;
             shape.intermediate_size = 96;
             shape.layers = 2;
             shape.tied_embeddings = true;
           },
           false,
           {{"Q8_0"},
            {"Q5_0"},
            {"Q4_0"},
            {"Q4_1"},
            {"Q5_1"},
            {"IQ4_NL"},
            {"IQ4_NL"},
            {"W4A16"},
            {"AWQ", 1},
            {"GPTQ8", 2},
            {},
            {"AWQ", 3},
            {"FP8"},
            {"Q8_0"},
            {"FP8"}}}};
}

/// A copy in which `change(row, column, value)` has replaced each element.
Tensor with_elements(const Tensor& tensor, const std::function<float(int, int, float)>& change) {
  std::vector<float> values = to_floats({&tensor});
  for (int index = 0; float& value : values) {
    value = change(index / tensor.columns, index % tensor.columns, value);
    ++index;
  }
  return matrix_of(std::move(values), tensor.rows, tensor.columns);
}

/// At a near tie, two sound devices may choose different experts. So in a model of one layer, the
/// router is made to read only some channels that hold evenly spaced values of the embedding's.
void rule_out_ties(Model& model) {
  auto* block = std::get_if<Experts>(&model.layers.front().back());
  if (block == nullptr) return;
  const int experts = block->router.rows;
  const auto in_channels = [experts](const std::function<float(int, int)>& own) {
    return [=](int row, int column, float value) {
      return column < experts ? own(row, column) : value;
    };
  };
  Tensor& table = model.embedding.tokens;
  table = with_elements(table, in_channels([&](int token, int channel) {
                          return 0.25F * static_cast<float>((token + channel) % experts) /
                                 model.embedding.multiplier;
                        }));
  Tensor& output = std::get<Attention>(model.layers.front().front()).output.weight;
  output =
      with_elements(output, [&](int row, int, float value) { return row < experts ? 0 : value; });
  Tensor& gain = (block->router_norm.gain.empty() ? block->norm : block->router_norm).gain;
  gain = with_elements(gain, in_channels([](int, int) { return 1.0F; }));
  block->router = with_elements(
      block->router, [](int row, int column, float) { return row == column ? 1.0F : 0.0F; });
}

std::vector<Step> trial_steps(int vocab_size, bool quantised) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): a check should repeat
  std::vector<int32_t> tokens(kCacheTokens);
  for (int32_t& token : tokens) token = static_cast<int32_t>(random() % vocab_size);
  std::vector<int32_t> pages(14);
  std::iota(pages.rbegin(), pages.rend(), 1);

  // One sequence, in steps for cuBLAS, each width of the wide matmul, and the narrow one with no
  // norm, with several and with one. Attention has two chunks of keys.
  std::vector<Step> steps;
  int length = 0;
  for (const int size : {135, 35, 19, 11, 7, 3, 1}) {
    add_piece(steps.emplace_back(), tokens, pages, length, length + size, kMostRows);
    length += size;
  }

  // A fork that has its own copy of the last page, beside a new prompt.
  Step& mixed = steps.emplace_back();
  std::vector<int32_t> forked = pages;
  forked.back() = 0;
  mixed.copies = {{pages.back(), forked.back()}};
  add_piece(mixed, tokens, forked, length, length + 1, 1);
  add_piece(mixed, tokens, {16, 15}, 0, 21, 2);

  // A batch that decodes, in a graph with padding, at lengths on both sides of a chunk's end.
  Step& batch = steps.emplace_back();
  for (int position = 118; position < 138; ++position) {
    add_piece(batch, tokens, pages, position, position + 1, 1);
  }

  // cuBLAS takes quantised weights only for a longer prompt.
  if (quantised) {
    pages.resize(kCacheTokens / kPageTokens);
    std::iota(pages.begin(), pages.end(), 0);
    add_piece(steps.emplace_back(), tokens, pages, 0, 259, 2);
  }
  return steps;
}

/// A GPU rounds every matmul's inputs to 16 bits, and f16 has three more of them for the fraction
/// than bf16 or the CPU's int8. With f16 weights the CPU rounds only its cache, so two instruction
/// sets differ just where that falls otherwise: by chance, and by up to 4e-4 as measured.
double error_limit(const Context& context, const TrialModel& trial, const Model& model,
                   Dtype dtype) {
  if (!rounds_inputs(context, model, dtype)) return 1.5e-3;
  return dtype == Dtype::bf16 || context.on_cpu() ? trial.coarse_limit : trial.coarse_limit / 6;
}

Finding check_logits(const Context& context, const TrialModel& model, Dtype dtype) {
  bench::ModelShape shape = small_shape();
  model.change(shape);
  Checkpoint checkpoint = bench::lively_checkpoint(shape);
  rule_out_ties(checkpoint.model);
  if (!model.quantised.empty()) bench::quantise_at_random(checkpoint.model, model.quantised);
  const std::vector<Step> steps = trial_steps(shape.vocab_size, checkpoint.model.quantised());
  return compare_logits(context, checkpoint,
                        {.dtype = dtype,
                         .max_batch = kMostRows,
                         .kv_tokens = kCacheTokens,
                         .max_step_tokens = kCacheTokens,
                         .reproducible = model.reproducible},
                        steps, error_limit(context, model, checkpoint.model, dtype));
}

}  // namespace

std::vector<Check> logits_checks() {
  std::vector<Check> checks;
  for (const TrialModel& model : trial_models()) {
    for (const Dtype dtype : {Dtype::bf16, Dtype::f16}) {
      if (dtype == Dtype::bf16 && !model.quantised.empty()) continue;
      checks.push_back(
          {fmt::format("logits/{}/{}", model.name, name_of(dtype)),
           [=](const Context& context) { return check_logits(context, model, dtype); }});
    }
  }
  return checks;
}

}  // namespace cria::check
