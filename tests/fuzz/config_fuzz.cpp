// An input is a config.json, then perhaps NUL and a generation_config.json. It is either refused or
// gives a model that a back end can run.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/packed/packing_config.h"
#include "engine/checkpoint/source.h"
#include "tests/fuzz/fuzz.h"

namespace cria::testing {
namespace {

/// Has whichever tensors the settings call for, up to the number and size of a large checkpoint's.
class ObligingSource final : public Source {
 public:
  ObligingSource(std::string_view config, std::string_view generation)
      : config_(config, ErrorCode::invalid_checkpoint),
        generation_(generation.empty() ? config : generation, ErrorCode::invalid_checkpoint) {}

  [[nodiscard]] std::string name() const override { return "the input"; }
  JsonView settings() override { return config_.root(); }
  JsonView generation_settings() override { return generation_.root(); }
  std::vector<std::string> tensor_names() override { return {}; }
  TextModel text_model(std::string_view) override { return {}; }

  Tensor tensor(const std::string& name, int rows, int columns) override {
    check(rows >= 0 && columns > 0, "only a shape that can exist is asked for");
    if (++tensors_ > 2000 || std::max(rows, columns) > 1 << 20) {
      throw Error(ErrorCode::invalid_checkpoint, "there is no such " + name);
    }
    return {.rows = std::max(rows, 1), .columns = columns};
  }

 private:
  JsonDocument config_;
  JsonDocument generation_;
  int tensors_ = 0;
};

void check_model(const Model& model) {
  check(model.layer_count() > 0 && model.max_context > 0 && model.parameters() > 0,
        "the sizes are positive");
  for (const Attention* attention : model.blocks_of<Attention>()) {
    const HeadShape& heads = attention->heads;
    check(heads.kv_heads > 0 && heads.heads % heads.kv_heads == 0, "heads form whole groups");
    check(attention->window >= 0, "a window is not negative");
    check(std::isfinite(attention->norm.epsilon) && attention->norm.epsilon >= 0,
          "a norm cannot give NaN");
    if (!attention->rope) continue;
    for (const float frequency : rope_frequencies(*attention->rope, heads.head_dim)) {
      check(std::isfinite(frequency), "RoPE's frequencies are finite");
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::string_view input(reinterpret_cast<const char*>(data), size);
  const std::string_view config = take_part(input);
  try {
    ObligingSource source(config, input);
    if (const auto stated = source.settings().find("quantization_config")) {
      for (const PackingConfig::Block& block : read_packing_config(*stated).blocks) {
        check(block.rows > 0 && block.columns > 0 && block.columns % 32 == 0,
              "a back end can take the groups");
      }
    }
    check_model(read_checkpoint(source).model);
  } catch (const Error& error) {
    check(error.code() == ErrorCode::invalid_checkpoint || error.code() == ErrorCode::unsupported,
          "only the checkpoint is blamed");
    check_message(error);
  }
  return 0;
}

}  // namespace cria::testing
