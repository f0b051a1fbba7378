// Attention beside the reference's, where the models of logits.cpp do not take it: heads of each
// padded size, caps, partial RoPE, an 8-bit cache, and contexts long enough to be divided and
// shared.

#include <numeric>

#include "tools/bench/random_model.h"
#include "tools/check/reference.h"

namespace cria::check {
namespace {

constexpr int kMostLogits = 24;
constexpr int kContext = 1536;
constexpr int kPromptPages = 16;

std::vector<int32_t> some_tokens(int vocab_size) {
  std::vector<int32_t> tokens(kContext);
  for (int i = 0; i < kContext; ++i) tokens[i] = i * i % vocab_size;
  return tokens;
}

std::vector<int32_t> pages_from(int first, int count) {
  std::vector<int32_t> pages(count);
  std::iota(pages.begin(), pages.end(), first);
  return pages;
}

Checkpoint unlike_layers() {
  bench::ModelShape shape = small_shape();
  shape.layers = 4;
  Checkpoint checkpoint = bench::lively_checkpoint(shape);
  const auto give = [&](int layer, const HeadShape& heads) -> Attention& {
    shape.attention = heads;
    Block& block = checkpoint.model.layers[layer].front();
    block = bench::lively_checkpoint(shape).model.layers[layer].front();
    return std::get<Attention>(block);
  };
  give(0, {3, 1, 48}).soft_cap = 3;
  give(1, {2, 2, 96}).rope->dimensions = 72;
  give(2, {2, 1, 256}).window = 37;
  give(3, {1, 1, 272}).score_multiplier = 0.04;
  return checkpoint;
}

/// Gemma's norms, gate and cap around attention, and Ministral 3's growing queries.
Checkpoint normed_and_capped() {
  Checkpoint checkpoint = bench::lively_checkpoint(small_shape());
  for (Layer& layer : checkpoint.model.layers) {
    auto& attention = std::get<Attention>(layer.front());
    attention.output_norm = attention.norm;
    attention.query_growth = {.rate = 0.2F, .period = 32};
    auto& mlp = std::get<Mlp>(layer.back());
    mlp.output_norm = mlp.norm;
    mlp.activation = Mlp::Activation::geglu;
  }
  checkpoint.model.head.soft_cap = 5;
  return checkpoint;
}

Finding check_heads(const Context& context, const Checkpoint& checkpoint, Dtype dtype,
                    bool eight_bit) {
  const std::vector<int32_t> tokens = some_tokens(checkpoint.model.vocab_size());
  std::vector<Step> steps;
  for (const auto& [first, end] : {std::pair{0, 131}, {131, 136}, {136, 137}}) {
    add_piece(steps.emplace_back(), tokens, pages_from(0, 9), first, end, kMostLogits);
  }
  // About three times the worst row's error, as measured. In 8 bits, the least difference in a key
  // or value can round it to another code, which a CPU does seldom and so less predictably.
  double limit = dtype == Dtype::bf16 ? 8e-2 : context.on_cpu() ? 1.5e-3 : 1.3e-2;
  if (eight_bit) limit = dtype == Dtype::bf16 ? 0.18 : context.on_cpu() ? 2e-2 : 7e-2;
  return compare_logits(
      context, checkpoint,
      {.dtype = dtype, .eight_bit_cache = eight_bit, .max_batch = kMostLogits, .kv_tokens = 144},
      steps, limit);
}

/// A long context costs only a short prompt, since its page table lists that prompt's pages again
/// and again.
Finding check_long_contexts(const Context& context) {
  constexpr int kLongPages = 70;  // over a segment of keys
  constexpr int kLong = kLongPages * kPageTokens;
  bench::ModelShape shape = small_shape();
  shape.attention = {64, 8, 16};
  shape.max_context = kContext;
  const Checkpoint checkpoint = bench::lively_checkpoint(shape);
  const std::vector<int32_t> tokens = some_tokens(shape.vocab_size);
  const auto long_then = [&](int first_own, int own) {
    std::vector<int32_t> pages = pages_from(first_own - kLongPages, kLongPages + own);
    for (int index = 0; index < kLongPages; ++index) pages[index] = index % kPromptPages;
    return pages;
  };

  std::vector<Step> steps(5);
  add_piece(steps[0], tokens, pages_from(0, kPromptPages), 0, kPromptPages * kPageTokens, 1);
  // A turn with work for every block of an H100, one that has to be divided by keys, and a draft.
  add_piece(steps[1], tokens, long_then(kPromptPages, 19), kLong, kLong + 264, kMostLogits);
  add_piece(steps[2], tokens, long_then(kPromptPages, 19), kLong + 264, kLong + 284, kMostLogits);
  add_piece(steps[3], tokens, long_then(kPromptPages, 19), kLong + 284, kLong + 289, kMostLogits);
  for (int sequence = 0; sequence < 11; ++sequence) {
    add_piece(steps[4], some_tokens(17 + sequence), long_then(kPromptPages + sequence, 1), kLong,
              kLong + 1, 1);
  }
  const double limit = rounds_inputs(context, checkpoint.model, Dtype::f16) ? 6e-3 : 1.5e-3;
  return compare_logits(context, checkpoint,
                        {.dtype = Dtype::f16,
                         .max_batch = kMostLogits,
                         .kv_tokens = kContext,
                         .max_step_tokens = 264},
                        steps, limit);
}

}  // namespace

std::vector<Check> attention_checks() {
  std::vector<Check> checks;
  for (const bool eight_bit : {false, true}) {
    for (const Dtype dtype : {Dtype::bf16, Dtype::f16}) {
      checks.push_back(
          {fmt::format("attention/heads/{}{}", eight_bit ? "int8/" : "", name_of(dtype)),
           [=](const Context& context) {
             return check_heads(context, unlike_layers(), dtype, eight_bit);
           }});
    }
  }
  checks.push_back({"attention/normed", [](const Context& context) {
                      return check_heads(context, normed_and_capped(), Dtype::f16,
                                         /*eight_bit=*/false);
                    }});
  checks.push_back({"attention/long", check_long_contexts});
  return checks;
}

}  // namespace cria::check
