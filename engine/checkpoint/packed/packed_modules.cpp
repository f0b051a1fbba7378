#include "engine/checkpoint/packed/packed_modules.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/checkpoint/packed/packed_matrix.h"

namespace cria {
namespace {

constexpr std::string_view kWeight = "weight";

/// cria keeps activations and the cache in 16 bits or more, so it needs none of these.
constexpr std::string_view kActivationParts[] = {
    "input_scale",  "input_zero_point", "output_scale", "output_zero_point", "activation_scale",
    "q_scale",      "k_scale",          "v_scale",      "kv_scale",          "prob_scale",
    "q_zero_point", "k_zero_point",     "v_zero_point"};

int divide_up(int size, int part) { return (size - 1) / part + 1; }

/// The tensors whose names share a prefix, such as "model.layers.0.mlp.up_proj.".
class PackedModule {
 public:
  PackedModule(const TensorFiles& files, const PackingConfig& config, std::string_view any_name)
      : files_(files), config_(config), prefix_(any_name.substr(0, any_name.rfind('.') + 1)) {}

  [[nodiscard]] const std::string& prefix() const { return prefix_; }

  /// Null unless the module is packed.
  [[nodiscard]] const StoredTensor* codes() const {
    if (is_transposed()) return find("qweight");
    if (const StoredTensor* words = find("weight_packed")) return words;
    const StoredTensor* weight = find(kWeight);
    return weight != nullptr && !weight->float_type() ? weight : nullptr;
  }

  /// Whether this part goes with the codes to make the weight.
  [[nodiscard]] bool is_companion(std::string_view part) const {
    if (is_transposed()) return part == "scales" || part == "qzeros" || part == "g_idx";
    return part == scales_part() || part == "weight_zero_point" || part == "weight_g_idx" ||
           part == "weight_shape";
  }

  [[nodiscard]] PackedMatrix matrix(int rows, int columns) const {
    const StoredTensor& stored = *codes();
    if (const StoredTensor* plain = find(kWeight); plain != nullptr && plain != &stored) {
      plain->fail("is stored both packed and unpacked");
    }
    if (columns % 32 != 0) {
      stored.fail(fmt::format("has {} inputs, and a quantised matrix needs a multiple of 32; run "
                              "the 16-bit original",
                              columns),
                  ErrorCode::unsupported);
    }
    PackedMatrix matrix{.rows = rows, .columns = columns, .codes = {stored}};
    if (is_transposed()) {
      describe_transposed(matrix);
    } else {
      describe_row_major(matrix);
    }
    matrix.codes.bits = matrix.format.bits;
    if (matrix.zeros) matrix.format.shift = WeightFormat::Shift::zero;
    if (const StoredTensor* index = find(is_transposed() ? "g_idx" : "weight_g_idx")) {
      index->require("I32", {columns});
      matrix.group_index = *index;
    }
    return matrix;
  }

 private:
  using Method = PackingConfig::Method;
  using Layout = PackedFields::Layout;

  [[nodiscard]] bool is_transposed() const {
    return config_.method == Method::awq || config_.method == Method::gptq;
  }
  [[nodiscard]] const StoredTensor* find(std::string_view part) const {
    return files_.find(prefix_ + std::string(part));
  }
  [[nodiscard]] const StoredTensor& at(std::string_view part) const {
    return files_.at(prefix_ + std::string(part));
  }
  /// Despite its name, weight_scale_inv multiplies too.
  [[nodiscard]] const char* scales_part() const {
    return find("weight_scale_inv") != nullptr ? "weight_scale_inv" : "weight_scale";
  }

  /// Of the stated widths, the one that packs a row into this many words. Failing that it is the
  /// first, so that the check of the shape says what was expected.
  [[nodiscard]] int choose_bits(int columns, uint64_t words) const {
    for (const int bits : config_.bits) {
      if (std::cmp_equal(columns / 32 * bits, words)) return bits;
    }
    return config_.bits.empty() ? 4 : config_.bits.front();
  }

  /// Finds the block of weights that each of `stored`'s scales serves.
  void describe_scales(const StoredTensor& stored, PackedMatrix& matrix) const {
    // A matrix's or a row's one scale may be stored with fewer dimensions.
    std::vector<uint64_t> grid = stored.shape;
    if (grid.size() < 2) grid.resize(2, 1);
    if (is_transposed()) std::swap(grid[0], grid[1]);

    std::vector<PackingConfig::Block> blocks = config_.blocks;
    blocks.push_back({1, matrix.columns});
    if (!is_transposed()) blocks.push_back({matrix.rows, matrix.columns});
    for (const PackingConfig::Block& block : blocks) {
      const int rows = divide_up(matrix.rows, block.rows);
      const int groups = divide_up(matrix.columns, block.columns);
      if (!std::ranges::equal(grid, std::array{rows, groups},
                              [](uint64_t a, int b) { return std::cmp_equal(a, b); }))
        continue;
      matrix.scales = is_transposed() ? columns_as_rows(stored.floats(groups, rows), 0, rows)
                                      : stored.floats(rows, groups);
      matrix.rows_per_scale = block.rows;
      matrix.format.group = std::min(block.columns, matrix.columns);
      matrix.format.scale_type = matrix.scales.dtype;
      return;
    }
    stored.fail(
        fmt::format("has shape [{}], which does not fit the groups in config.json for {} "
                    "outputs and {} inputs",
                    fmt::join(stored.shape, ", "), matrix.rows, matrix.columns));
  }

  /// AWQ and GPTQ put the outputs last in every tensor.
  void describe_transposed(PackedMatrix& matrix) const {
    const bool awq = config_.method == Method::awq;
    PackedFields& codes = matrix.codes;
    const int bits =
        choose_bits(matrix.columns, codes.stored.shape.empty() ? 0 : codes.stored.shape[0]);
    const int per_word = 32 / bits;
    const int row_words = divide_up(matrix.rows, per_word);
    matrix.method = awq ? "AWQ" : "GPTQ";
    matrix.format.bits = bits;
    codes.transposed = true;
    if (awq) {
      codes.stored.require("I32", {matrix.columns, row_words});
      codes.layout = Layout::interleaved;
      codes.rows_per_line = per_word;
    } else {
      codes.stored.require("I32", {matrix.columns / per_word, matrix.rows});
    }
    codes.line_bytes = codes.stored.shape[0] * sizeof(uint32_t);
    describe_scales(at("scales"), matrix);

    const int groups = matrix.scales.columns;
    const StoredTensor& zeros = at("qzeros");
    zeros.require("I32", {groups, row_words});
    // GPTQModel subtracts the ones from a whole word, so a zero of 0 borrows from its neighbour.
    const uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
    matrix.zeros = {.stored = zeros,
                    .bits = bits,
                    .layout = awq ? Layout::interleaved : Layout::down,
                    .rows_per_line = per_word,
                    .line_bytes = groups * sizeof(uint32_t),
                    .transposed = true,
                    .addend = config_.zeros_less_one ? ones : 0};
  }

  void describe_row_major(PackedMatrix& matrix) const {
    PackedFields& codes = matrix.codes;
    WeightFormat& format = matrix.format;
    const StoredTensor& stored = codes.stored;
    matrix.method = "compressed-tensors";
    if (stored.name.ends_with("weight_packed")) {
      format.bits = choose_bits(matrix.columns, stored.shape.empty() ? 0 : stored.shape.back());
      stored.require("I32", {matrix.rows, matrix.columns / 32 * format.bits});
    } else {
      const bool integers = config_.method == Method::compressed_tensors && stored.dtype == "I8";
      stored.require(integers ? "I8" : "F8_E4M3", {matrix.rows, matrix.columns});
      codes.bias = integers ? 128 : 0;
      if (!integers) format.values = WeightFormat::Values::e4m3;
    }
    codes.line_bytes = static_cast<size_t>(matrix.columns) / 8 * format.bits;
    describe_scales(at(scales_part()), matrix);
    if (format.values == WeightFormat::Values::e4m3) return;
    if (const StoredTensor* zeros = find("weight_zero_point")) {
      matrix.zeros = row_major_zeros(*zeros, matrix);
    } else {
      format.zero = 1 << (format.bits - 1);
    }
  }

  /// They are packed like the codes, or are signed bytes in the scales' shape.
  [[nodiscard]] PackedFields row_major_zeros(const StoredTensor& zeros,
                                             const PackedMatrix& matrix) const {
    const int bits = matrix.format.bits;
    const size_t groups = matrix.scales.columns;
    if (zeros.dtype == "I32" && matrix.rows_per_scale == 1) {
      zeros.require("I32", {divide_up(matrix.rows, 32 / bits), matrix.scales.columns});
      return {zeros, bits, Layout::down, 32 / bits, groups * sizeof(uint32_t)};
    }
    const std::vector<uint64_t>& shape = at(scales_part()).shape;
    zeros.require("I8", std::vector<int>(shape.begin(), shape.end()));
    return {.stored = zeros,
            .rows_per_line = matrix.rows_per_scale,
            .line_bytes = groups,
            .bias = 1 << (bits - 1)};
  }

  const TensorFiles& files_;
  const PackingConfig& config_;
  std::string prefix_;
};

}  // namespace

void present_stacks_as_modules(TensorFiles& files) {
  for (const std::string& name : files.names()) {
    for (const std::string_view stack : {"experts.gate_up_proj", "experts.down_proj"}) {
      const size_t start = name.rfind(stack);
      if (start == std::string::npos) continue;
      const std::string part = name.substr(start + stack.size());
      if (part.empty() ? files.at(name).float_type().has_value() : part[0] != '_') break;
      std::vector<uint64_t> shape = files.at(name).shape;
      if (shape.size() == 3) shape = {shape[0] * shape[1], shape[2]};
      files.present_as(name, fmt::format("{}{}.weight{}", name.substr(0, start), stack, part),
                       std::move(shape));
      break;
    }
  }
}

std::vector<std::string> unpacked_names(const TensorFiles& files, const PackingConfig& config) {
  std::vector<std::string> names;
  for (const std::string& name : files.names()) {
    const PackedModule module(files, config, name);
    const std::string_view part = std::string_view(name).substr(module.prefix().size());
    const StoredTensor* codes = module.codes();
    if (codes != nullptr && module.is_companion(part)) continue;
    names.push_back(codes != nullptr && codes->name == name ? module.prefix() + "weight" : name);
  }
  std::ranges::sort(names);
  return names;
}

bool is_packed(const TensorFiles& files, const PackingConfig& config, const std::string& name) {
  return name.ends_with(".weight") && PackedModule(files, config, name).codes() != nullptr;
}

Tensor packed_weight(const TensorFiles& files, const PackingConfig& config, const std::string& name,
                     int outputs, int inputs) {
  return as_tensor(PackedModule(files, config, name).matrix(outputs, inputs));
}

bool scales_activations(std::string_view name) {
  return std::ranges::count(kActivationParts, name.substr(name.rfind('.') + 1)) > 0;
}

const StoredTensor* find_packed_codes(const TensorFiles& files, const std::string& name) {
  if (!name.ends_with(".weight")) return nullptr;
  const StoredTensor* codes = files.find(name.substr(0, name.size() - kWeight.size()) + "qweight");
  return codes != nullptr ? codes : files.find(name + "_packed");
}

bool is_zero_bias(const TensorFiles& files, const std::string& name) {
  constexpr std::string_view kBias = "bias";
  if (!name.ends_with(".bias")) return false;
  const std::string weight = name.substr(0, name.size() - kBias.size()) + "weight";
  if (files.find(weight) == nullptr && find_packed_codes(files, weight) == nullptr) return false;
  const StoredTensor& stored = files.at(name);
  if (stored.shape.size() != 1 || stored.shape[0] > INT32_MAX) return false;
  const Tensor bias = stored.floats(1, static_cast<int>(stored.shape[0]));
  return std::ranges::all_of(to_floats({&bias}), [](float value) { return value == 0; });
}

}  // namespace cria
