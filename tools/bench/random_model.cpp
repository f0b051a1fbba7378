#include "tools/bench/random_model.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "kernels/cpu/buffer.h"
#include "tools/bench/random_quantised.h"

namespace cria::bench {
namespace {

class PlaceholderTokenizer final : public tokenizer::Tokenizer {
 public:
  explicit PlaceholderTokenizer(int size) : size_(size) {}

  [[nodiscard]] std::vector<int32_t> encode(std::string_view text, bool) const override {
    std::vector<int32_t> ids;
    for (const char byte : text) ids.push_back(static_cast<unsigned char>(byte) % size_);
    return ids;
  }
  [[nodiscard]] int32_t size() const override { return size_; }
  [[nodiscard]] bool contains(int32_t id) const override { return id >= 0 && id < size_; }
  [[nodiscard]] std::string_view bytes(int32_t id) const override {
    return std::string_view(" the quick").substr(0, 2 + id % 6);
  }
  [[nodiscard]] bool adds_leading_space() const override { return false; }

 private:
  int size_;
};

Tensor uniform_tensor(int rows, int columns, float centre, float reach, std::mt19937& random) {
  std::uniform_real_distribution<float> spread(-reach, reach);
  Tensor tensor{nullptr, Dtype::bf16, rows, columns};
  const auto values = std::make_shared<std::vector<Bits16>>(tensor.size());
  for (Bits16& value : *values) value = narrow_bf16(centre + spread(random));
  tensor.data = {values, reinterpret_cast<const std::byte*>(values->data())};
  return tensor;
}

}  // namespace

Checkpoint random_checkpoint(const ModelShape& shape) {
  // Drawing billions of values takes minutes, so a short run repeats. Its length is prime, so no
  // two rows are alike.
  std::vector<Bits16> run(1'048'573);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  std::normal_distribution<float> normal(0, 0.02F);
  for (Bits16& value : run) value = narrow_bf16(normal(random));

  std::shared_ptr<cpu::Buffer<Bits16>> buffer;
  size_t room = 0;
  return made_up_checkpoint(config_json(shape), [&](const std::string&, int rows, int columns) {
    if (rows == 0) return filled_vector(columns, 1);
    Tensor tensor{nullptr, Dtype::bf16, rows, columns};
    if (tensor.size() + run.size() > room) {
      room = tensor.size() + run.size();
      buffer = std::make_shared<cpu::Buffer<Bits16>>(room);
      for (size_t done = 0; done < room; done += run.size()) {
        std::copy_n(run.data(), std::min(run.size(), room - done), buffer->data() + done);
      }
    }
    const size_t start = random() % run.size() / 64 * 64;
    tensor.data = {buffer, reinterpret_cast<const std::byte*>(buffer->data() + start)};
    return tensor;
  });
}

Checkpoint random_checkpoint(const ModelShape& shape, std::string_view format) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  Checkpoint checkpoint =
      made_up_checkpoint(config_json(shape), [&](const std::string& name, int rows, int columns) {
        // A router is never quantised.
        if (name.ends_with("mlp.gate.weight"))
          return uniform_tensor(rows, columns, 0, 0.03F, random);
        return rows == 0 ? filled_vector(columns, 1) : shape_only(name, rows, columns);
      });
  quantise_at_random(checkpoint.model, recipes_for(format, checkpoint.model));
  return checkpoint;
}

Checkpoint lively_checkpoint(const ModelShape& shape) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  return made_up_checkpoint(
      config_json(shape), [&](const std::string& name, int rows, int columns) {
        const bool is_gain = rows == 0 && !name.ends_with("bias");
        const float reach = rows == 0 ? 0.35F : 2.6F / std::sqrt(static_cast<float>(columns));
        return uniform_tensor(std::max(rows, 1), columns, is_gain ? 1 : 0, reach, random);
      });
}

std::shared_ptr<const tokenizer::Tokenizer> placeholder_tokenizer(int size) {
  return std::make_shared<PlaceholderTokenizer>(size);
}

}  // namespace cria::bench
