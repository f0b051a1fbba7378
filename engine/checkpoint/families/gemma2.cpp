// Gemma with a window in every other layer, and a soft cap on attention.

#include "engine/checkpoint/families/gemma_reader.h"

namespace cria::families {
namespace {

constexpr int kGemma2WindowPeriod = 2;

Model read_gemma2(const JsonView& config, TensorFinder& tensors) {
  const GemmaReader reader(config, tensors,
                           {.context = 8192,
                            .vocab_size = 256000,
                            .window_period = kGemma2WindowPeriod,
                            .logit_cap = 30});
  const double cap = read_soft_cap(config, "attn_logit_softcapping", 50);
  return reader.model([&](int /*layer*/, Attention& attention) { attention.soft_cap = cap; });
}

}  // namespace

Family gemma2() {
  GgufLayout gguf = gemma_gguf_layout("gemma2", kGemma2WindowPeriod);
  gguf.numbers.push_back({"attn_logit_softcapping", "attn_logit_softcapping", /*required=*/false});
  gguf.adjust = [](const gguf::Keys& /*keys*/, boost::json::object& config) {
    adjust_gemma_settings(config, /*layers_of_27b=*/46);
  };
  return {{"gemma2"}, "Gemma2ForCausalLM", read_gemma2, {}, gguf};
}

}  // namespace cria::families
