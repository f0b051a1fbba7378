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

/// Some parts of each expert, which all read the same staged tokens. A dense matrix is one expert
/// with one run.
struct Products {
  std::span<const Matrix> experts;
  size_t parts_each;
  std::span<const ExpertRun> runs;
  size_t first_part;
  size_t part_count;
  Method method;

  [[nodiscard]] std::span<const Matrix> parts(const ExpertRun& run) const {
    return experts.subspan(run.expert * parts_each + first_part, part_count);
  }

  [[nodiscard]] Tiles tiles(const ExpertRun& run, const MatmulInput& input) const {
    const int tile_count = ceil_div(run.count, method.most_tile_tokens);
    return {input.space + run.first * method.token_bytes, run.count,
            ceil_div(run.count, tile_count), method.token_bytes};
  }
};

void stage(ThreadPool& pool, const Products& products, const MatmulInput& input) {
  const int columns = products.experts.front().columns;
  // Several tokens to a task, so that threads seldom write to the same cache line.
  const int task_tokens = std::min(products.method.most_tile_tokens, 16);
  const auto stage_some = [&](int task, std::byte* scratch) {
    const int end = std::min((task + 1) * task_tokens, input.tokens);
    for (int token = task * task_tokens; token < end; ++token) {
      const ExpertRun run =
          std::ranges::upper_bound(products.runs, token, {}, &ExpertRun::first)[-1];
      const size_t row = input.rows != nullptr ? input.rows[token] : token;
      const float* x = input.x + row * columns;
      const auto parts = products.parts(run);
      if (const auto& order = parts.front().column_order; !order.empty()) {
        auto* gathered = reinterpret_cast<float*>(scratch);
        std::ranges::transform(order, gathered, [&](int32_t k) { return x[k]; });
        x = gathered;
      }
      const Tiles tiles = products.tiles(run, input);
      const int index = (token - run.first) % tiles.tile_tokens;
      const int tile = token - run.first - index;
      products.method.stage(x, columns, index, tiles.size_at(tile), tiles.at(tile));
    }
  };
  pool.run(ceil_div(input.tokens, task_tokens), columns * sizeof(float), stage_some);
}

/// Each thread starts with a long stretch of the work, since every start stalls on memory. Two
/// rounds of shorter ones even out a slow thread.
constexpr int kRounds = 3;
int64_t start_of(int task, int threads, int64_t work) {
  constexpr int kRoundStarts[kRounds + 2] = {0, 12, 15, 16, 16};  // in sixteenths
  const int* round = &kRoundStarts[task / threads];
  const int share = round[0] * threads + (round[1] - round[0]) * (task % threads);
  return work * share / (int64_t{16} * threads);
}

/// Reading a panel takes about as long as multiplying it by this many tokens.
int64_t panel_work(const ExpertRun& run) {
  constexpr int kReadingTokens = 6;
  return kReadingTokens + run.count;
}

void multiply_panels(const Matrix& part, int first, int end, const Tiles& tiles,
                     const Rounding& rounding, const MatmulOutput& out) {
  const auto multiply_part = method_of(part, rounding).multiply;
  const int pass_tokens = kMostPassTokens / tiles.tile_tokens * tiles.tile_tokens;
  for (int token = 0; token < tiles.tokens; token += pass_tokens) {
    const Tiles pass{tiles.at(token), std::min(pass_tokens, tiles.tokens - token),
                     tiles.tile_tokens, tiles.token_bytes};
    multiply_part(part, first, end, pass, out.from(token, 0));
  }
}

void multiply(ThreadPool& pool, const Products& products, const MatmulInput& input,
              const MatmulOutput& out) {
  int64_t work = 0;
  for (const ExpertRun& run : products.runs) {
    for (const Matrix& part : products.parts(run)) work += part.panels() * panel_work(run);
  }
  pool.run(kRounds * pool.size(), [&](int task) {
    // From the start of the part in hand.
    int64_t begin = start_of(task, pool.size(), work);
    int64_t end = start_of(task + 1, pool.size(), work);
    for (const ExpertRun& run : products.runs) {
      for (size_t row = 0; const Matrix& part : products.parts(run)) {
        const int64_t part_work = part.panels() * panel_work(run);
        const auto panel_at = [&](int64_t point) {
          return static_cast<int>(std::min(std::max<int64_t>(point, 0), part_work) /
                                  panel_work(run));
        };
        if (panel_at(begin) < panel_at(end)) {
          multiply_panels(part, panel_at(begin), panel_at(end), products.tiles(run, input),
                          input.rounding, out.from(run.first, row));
        }
        begin -= part_work;
        end -= part_work;
        row += part.rows;
      }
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
  const ExpertRun all{.count = input.tokens};
  expert_matmul(pool, parts, parts.size(), {&all, 1}, input, out);
}

void expert_matmul(ThreadPool& pool, std::span<const Matrix> experts, size_t parts_each,
                   std::span<const ExpertRun> runs, const MatmulInput& input,
                   const MatmulOutput& out) {
  for (size_t first = 0, row = 0; first < parts_each;) {
    Products products{experts, parts_each, runs,
                      first,   1,          method_of(experts[first], input.rounding)};
    const auto reads_same_tokens = [&](size_t part) {
      return method_of(experts[part], input.rounding).stage == products.method.stage &&
             std::ranges::all_of(runs, [&](const ExpertRun& run) {
               const Matrix* own = &experts[run.expert * parts_each];
               return own[part].column_order == own[first].column_order;
             });
    };
    while (first + products.part_count < parts_each &&
           reads_same_tokens(first + products.part_count)) {
      ++products.part_count;
    }
    stage(pool, products, input);
    multiply(pool, products, input, out.from(0, row));
    for (const Matrix& part : experts.subspan(first, products.part_count)) row += part.rows;
    first += products.part_count;
  }
}

}  // namespace cria::cpu
