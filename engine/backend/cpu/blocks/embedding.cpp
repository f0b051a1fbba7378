#include "engine/backend/cpu/blocks/blocks.h"

namespace cria::cpu {
namespace {

struct Embed {
  Matrix tokens;
  Matrix positions;  // with no data unless they are learned
  float multiplier;

  void operator()(const StepContext& context) const {
    const Step& step = context.step;
    const Workspace& workspace = context.workspace;
    const size_t width = workspace.hidden_size;
    for (const SequenceSpan& sequence : step.sequences) {
      for (int i = 0; i < sequence.token_count; ++i) {
        const size_t row = sequence.first_token + i;
        const int position = sequence.position + i;
        const int32_t token = resolve_token(step.tokens[row], workspace.slot_tokens.data());
        context.cache.history()[workspace.attention.cache_indices[row]] = token;
        float* x = &workspace.residual[row * width];
        read_row(tokens, token, x);
        for (size_t k = 0; k < width; ++k) x[k] *= multiplier;
        if (positions.data == nullptr) continue;
        float* learned = workspace.normalised.data();
        read_row(positions, position, learned);
        for (size_t k = 0; k < width; ++k) x[k] += learned[k];
      }
    }
  }
};

}  // namespace

void add_block(const Embedding& block, PassBuilder& builder) {
  Embed embed{.tokens = builder.load.token_table().front(), .multiplier = block.multiplier};
  if (!block.positions.empty()) embed.positions = builder.load.matrix(block.positions).front();
  builder.pass.add("embed", embed);
}

}  // namespace cria::cpu
