#include "kernels/cpu/matmul/matmul.h"

#include <algorithm>

#include "kernels/cpu/matmul/kernels.h"
#include "kernels/shapes.h"

#if defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace cria::cpu {
namespace {

Method method_of(const Matrix& matrix, const Rounding& rounding) {
  return matrix.format ? quantised_method(matrix, rounding) : dense_method(matrix, rounding);
}

Tiles stage(ThreadPool& pool, const Matrix& matrix, const Method& method,
            const MatmulInput& input) {
  const int tile_count = ceil_div(input.tokens, method.most_tile_tokens);
  const Tiles tiles{input.space, input.tokens, ceil_div(input.tokens, tile_count),
                    method.token_bytes};
  const size_t columns = matrix.columns;
  // Runs of tokens, so that threads seldom write to the same cache line.
  const int run = std::min(tiles.tile_tokens, 16);
  const auto stage_run = [&](int task, std::byte* scratch) {
    for (int token = task * run; token < std::min((task + 1) * run, input.tokens); ++token) {
      const float* x = input.x + token * columns;
      if (!matrix.column_order.empty()) {
        auto* gathered = reinterpret_cast<float*>(scratch);
        std::ranges::transform(matrix.column_order, gathered, [&](int32_t k) { return x[k]; });
        x = gathered;
      }
      const int index = token % tiles.tile_tokens;
      method.stage(x, matrix.columns, index, tiles.size_at(token - index), tiles.at(token - index));
    }
  };
  pool.run(ceil_div(input.tokens, run), matrix.column_order.size() * sizeof(float), stage_run);
  return tiles;
}

/// Each thread starts with a long run of panels, since every start stalls on memory. Two rounds of
/// shorter ones even out a slow thread.
constexpr int kRounds = 3;
int first_panel_of(int task, int threads, int64_t panels) {
  constexpr int kRoundStarts[kRounds + 2] = {0, 12, 15, 16, 16};  // in sixteenths
  const int* round = &kRoundStarts[task / threads];
  const int share = round[0] * threads + (round[1] - round[0]) * (task % threads);
  return static_cast<int>(panels * share / (16 * threads));
}

/// For parts that read the same staged tokens.
void multiply(ThreadPool& pool, std::span<const Matrix> parts, const Tiles& tiles,
              const Rounding& rounding, const MatmulOutput& out) {
  int panels = 0;
  for (const Matrix& part : parts) panels += part.panels();
  const int pass_tokens = kMostPassTokens / tiles.tile_tokens * tiles.tile_tokens;

  pool.run(kRounds * pool.size(), [&](int task) {
    int first = first_panel_of(task, pool.size(), panels);
    int end = first_panel_of(task + 1, pool.size(), panels);
    size_t row = 0;
    for (const Matrix& part : parts) {
      const auto multiply_part = method_of(part, rounding).multiply;
      for (int token = 0; token < tiles.tokens; token += pass_tokens) {
        const Tiles pass{tiles.at(token), std::min(pass_tokens, tiles.tokens - token),
                         tiles.tile_tokens, tiles.token_bytes};
        multiply_part(part, std::max(first, 0), std::min(end, part.panels()), pass,
                      out.from(token, row));
      }
      first -= part.panels();
      end -= part.panels();
      row += part.rows;
    }
  });
}

}  // namespace

Rounding Rounding::fastest() {
#if defined(__x86_64__)
  // With AVX-512 and only the other kind of VNNI, there is no instruction for whole vectors.
  const bool wide = panel_rows() == 32;
  return {.to_int8 = true,
          .int8_dot_product = static_cast<bool>(wide ? __builtin_cpu_supports("avx512vnni")
                                                     : __builtin_cpu_supports("avxvnni")),
          .to_bf16 = wide && __builtin_cpu_supports("avx512bf16")};
#elif defined(__aarch64__)
  const bool has_dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return {.to_int8 = has_dot_product, .int8_dot_product = has_dot_product};
#else
  return {};
#endif
}

void matmul(ThreadPool& pool, std::span<const Matrix> parts, const MatmulInput& input,
            const MatmulOutput& out) {
  for (size_t row = 0; !parts.empty();) {
    const Matrix& first = parts.front();
    const Method method = method_of(first, input.rounding);
    const auto reads_other_tokens = [&](const Matrix& part) {
      return method_of(part, input.rounding).stage != method.stage ||
             part.column_order != first.column_order;
    };
    const std::span alike(parts.begin(), std::ranges::find_if(parts, reads_other_tokens));
    multiply(pool, alike, stage(pool, first, method, input), input.rounding, out.from(0, row));
    for (const Matrix& part : alike) row += part.rows;
    parts = parts.subspan(alike.size());
  }
}

}  // namespace cria::cpu
