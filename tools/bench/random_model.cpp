#include "tools/bench/random_model.h"

#include <algorithm>
#include <random>
#include <stdexcept>

#include "kernels/cpu/buffer.h"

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

}  // namespace

ModelConfig named_shape(std::string_view name) {
  ModelConfig config{
      .vocab_size = 128256, .max_context = 131072, .norm_epsilon = 1e-5F, .rope = {.theta = 5e5}};
  if (name == "llama-3.2-1b") {
    config.hidden_size = 2048;
    config.intermediate_size = 8192;
    config.layers = 16;
    config.attention = {32, 8, 64};
    config.tied_embeddings = true;
  } else if (name == "llama-3.1-8b") {
    config.hidden_size = 4096;
    config.intermediate_size = 14336;
    config.layers = 32;
    config.attention = {32, 8, 128};
  } else {
    throw std::invalid_argument("--shape must be llama-3.2-1b or llama-3.1-8b");
  }
  return config;
}

Checkpoint random_checkpoint(const ModelConfig& config) {
  // Tensors repeat one pool, since drawing billions of values takes minutes. Its size is prime, so
  // no two rows are alike.
  std::vector<Bits16> pool(4'194'301);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  std::normal_distribution<float> normal(0, 0.02F);
  for (Bits16& value : pool) value = narrow_bf16(normal(random));

  return assemble_checkpoint(config, [&](const std::string&, int rows, int columns) {
    Tensor tensor{nullptr, Dtype::bf16, std::max(rows, 1), columns};
    const auto buffer = std::make_shared<cpu::Buffer<Bits16>>(tensor.size());
    tensor.data = {buffer, reinterpret_cast<const std::byte*>(buffer->data())};
    if (rows == 0) {
      std::fill_n(buffer->data(), columns, narrow_bf16(1));
      return tensor;
    }
    for (size_t done = 0, start = random() % pool.size(); done < tensor.size(); start = 0) {
      const size_t count = std::min(pool.size() - start, tensor.size() - done);
      std::copy_n(&pool[start], count, buffer->data() + done);
      done += count;
    }
    return tensor;
  });
}

std::shared_ptr<const tokenizer::Tokenizer> placeholder_tokenizer(int size) {
  return std::make_shared<PlaceholderTokenizer>(size);
}

}  // namespace cria::bench
