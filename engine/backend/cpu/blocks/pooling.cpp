#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"

namespace cria::cpu {
namespace {

void add_row_to(std::span<float> sums, const float* row) {
  std::transform(sums.begin(), sums.end(), row, sums.begin(), std::plus());
}

/// See kernels/pooling.h.
struct PoolTokens {
  Loader::Norm norm;

  void operator()(const StepContext& context) const {
    const Step& step = context.step;
    context.pool.run(step.pieces.size(),
                     [&](size_t index) { add_to_page(context.workspace, step.pieces[index]); });
    context.pool.run(step.texts.size(), [&](size_t index) { finish_text(context, index); });
  }

  void add_to_page(const Workspace& workspace, const PagePiece& piece) const {
    const size_t width = workspace.hidden_size;
    const std::span sums(&workspace.page_sums[piece.page * width], width);
    if (!piece.continues) std::ranges::fill(sums, 0.0F);
    for (int token = piece.first_token; token < piece.first_token + piece.token_count; ++token) {
      normalise(workspace, norm, token, token);
      add_row_to(sums, &workspace.normalised[token * width]);
    }
  }

  static void finish_text(const StepContext& context, size_t index) {
    const Workspace& workspace = context.workspace;
    const size_t width = workspace.hidden_size;
    const PooledText& text = context.step.texts[index];
    const std::span out(&workspace.embeddings[index * width], text.dimensions);
    std::ranges::fill(out, 0.0F);
    for (const int32_t page :
         std::span(context.step.pages).subspan(text.first_page, text.page_count)) {
      add_row_to(out, &workspace.page_sums[page * width]);
    }
    for (float& value : out) value /= static_cast<float>(text.token_count);
    if (!text.normalize) return;
    const double squares = std::inner_product(out.begin(), out.end(), out.begin(), 0.0);
    const float length = std::max(static_cast<float>(std::sqrt(squares)), kLeastEmbeddingLength);
    for (float& value : out) value /= length;
  }
};

}  // namespace

void add_pooling(const Head& block, PassBuilder& builder) {
  builder.pass.add("pool", PoolTokens{builder.load.norm(block.norm)});
}

}  // namespace cria::cpu
