// Quantised safetensors, against their makers' libraries; tests/data/packed has the scripts.

#include <fmt/format.h>

#include <array>
#include <bit>
#include <cmath>
#include <iostream>

#include "cria/engine.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/packed/packing_config.h"
#include "engine/checkpoint/safetensors.h"
#include "engine/checkpoint/source.h"
#include "tests/engine/checkpoint/unpacked_weights.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/temp_folder.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

constexpr const char* kPackedFixtures[] = {
    "awq",       "auto_gptq",  "gptq_gpt2",         "gptq_v1",          "gptq_v2",
    "fp8_block", "fp8_scalar", "compressed_packed", "compressed_bytes", "compressed_order"};

std::filesystem::path packed_fixture(const std::string& name) {
  return test_data() / "packed" / name;
}

/// FNV-1a over the weights' bits, once they are rounded to torch's `dtype`.
uint64_t hash_of_weights(const std::vector<float>& weights, std::string_view dtype) {
  const Dtype narrow_type = dtype == "float16" ? Dtype::f16 : Dtype::bf16;
  const bool rounds = dtype != "float32";
  uint64_t state = 0xCBF29CE484222325;
  for (const float weight : weights) {
    const float rounded = rounds ? widen(narrow(weight, narrow_type), narrow_type) : weight;
    state = (state ^ std::bit_cast<uint32_t>(rounded)) * 0x100000001B3;
  }
  return state;
}

TEST(Packed, EveryWeightEqualsItsLibrarysBitForBit) {
  for (const char* fixture : kPackedFixtures) {
    SCOPED_TRACE(fixture);
    const JsonDocument expected = JsonDocument::read(packed_fixture(fixture) / "expected.json");
    const std::unique_ptr<Source> source = open_source(packed_fixture(fixture));
    const JsonView matrices = expected.root().at("matrices");
    ASSERT_GE(matrices.size(), 4U);
    for (const auto& [name, stated] : matrices.members()) {
      const auto shape = stated.require<std::vector<int>>("shape");
      Tensor matrix = source->tensor(std::string(name), shape[0], shape[1]);
      if (stated.require<bool>("conv1d")) matrix = columns_as_rows(matrix, 0, shape[1]);
      ASSERT_TRUE(matrix.quantised) << name;
      EXPECT_EQ(hash_of_weights(unpacked_weights(matrix), stated.require<std::string>("dtype")),
                stated.require<uint64_t>("hash"))
          << name;
    }
  }
}

TEST(Packed, AStackOfExpertsIsOneMatrixWithAllTheirRows) {
  // The fixture's matrix of 192 rows, with its scales and zero points, becomes a stack of three.
  const std::string module = "model.layers.0.mlp.up_proj.weight";
  const std::string stack = "model.layers.0.experts.gate_up_proj";
  const std::filesystem::path fixture = packed_fixture("compressed_packed");
  const TensorFiles files(fixture);
  std::string header;
  std::string data;
  for (const char* part : {"_packed", "_scale", "_zero_point"}) {
    const StoredTensor& stored = files.at(module + part);
    header +=
        fmt::format(R"({}"{}{}":{{"dtype":"{}","shape":[3,{},{}],"data_offsets":[{},{}]}})",
                    header.empty() ? '{' : ',', stack, part, stored.dtype, stored.shape[0] / 3,
                    stored.shape[1], data.size(), data.size() + stored.bytes);
    data += read_file(fixture / "model.safetensors").substr(stored.offset, stored.bytes);
  }
  header += '}';
  const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
  TempFolder folder;
  folder.write("config.json", read_file(fixture / "config.json"));
  folder.write("model.safetensors", std::string(length.data(), length.size()) + header + data);

  const std::unique_ptr<Source> source = open_source(folder.path());
  EXPECT_THAT(source->tensor_names(), ::testing::ElementsAre(stack + ".weight"));
  EXPECT_EQ(unpacked_weights(source->tensor(stack + ".weight", 192, 64)),
            unpacked_weights(open_source(fixture)->tensor(module, 192, 64)));
}

class PackedParity : public DeviceTest {};

TEST_P(PackedParity, WholeModelsMatchTransformers) {
  for (const char* fixture : kPackedFixtures) {
    SCOPED_TRACE(fixture);
    const JsonDocument expected = JsonDocument::read(packed_fixture(fixture) / "expected.json");
    Engine engine(
        packed_fixture(fixture),
        {.device = GetParam(), .kv_tokens = 64, .activations = on_cuda() ? "auto" : "f32"});
    const Result result =
        engine.generate(Request{.prompt = expected.root().require<std::vector<Token>>("ids"),
                                .max_tokens = 1,
                                .logprobs = 0,
                                .echo = true});
    const auto logprobs = expected.root().require<std::vector<double>>("logprobs");
    double error = 0;
    for (size_t i = 0; i < logprobs.size(); ++i) {
      error += std::fabs(result.prompt_logprobs.at(i + 1).value() - logprobs[i]);
    }
    error /= static_cast<double>(logprobs.size());
    std::cout << fixture << ": mean logprob error " << error << '\n';
    EXPECT_LT(error, on_cuda() ? 0.004 : 0.002);
  }
}

CRIA_ON_BOTH_DEVICES(PackedParity);

/// A copy of a fixture, to damage.
class PackedCopy {
 public:
  explicit PackedCopy(const std::string& fixture, std::string weights = "model.safetensors")
      : weights_(std::move(weights)) {
    std::filesystem::copy(packed_fixture(fixture), folder_.path());
  }

  /// In the weights' header, both must be as long.
  PackedCopy& replace(const std::string& file, const std::string& old, const std::string& with) {
    std::string contents = read_file(folder_.path() / file);
    folder_.write(file, contents.replace(contents.find(old), old.size(), with));
    return *this;
  }

  PackedCopy& overwrite(const std::string& tensor, const std::vector<int32_t>& words) {
    std::string contents = read_file(folder_.path() / weights_);
    const size_t bytes = words.size() * sizeof(int32_t);
    contents.replace(TensorFiles(folder_.path(), weights_).at(tensor).offset, bytes,
                     reinterpret_cast<const char*>(words.data()), bytes);
    folder_.write(weights_, contents);
    return *this;
  }

  Model load() const {
    Model model = read_checkpoint(*open_source(folder_.path())).model;
    for (const Tensor* matrix : model.matrices()) {
      if (matrix->quantised) matrix->quantised->open();
    }
    return model;
  }

  void expect_refusal(const std::string& message,
                      ErrorCode code = ErrorCode::invalid_checkpoint) const {
    EXPECT_THAT([&] { return load(); }, fails_with(code, message));
  }

 private:
  TempFolder folder_;
  std::string weights_;
};

TEST(Packed, ADamagedGroupIndexIsNamed) {
  const std::string index = "model.layers.0.mlp.up_proj.g_idx";
  PackedCopy copy("gptq_v2");
  copy.overwrite(index, {2}).expect_refusal(index + " puts column 0 in group 2, but there are 2");
  copy.overwrite(index, {-1}).expect_refusal("puts column 0 in group -1");
  copy.overwrite(index, {1}).expect_refusal(index + " has uneven groups: group 1 has over 32");
}

TEST(Packed, ColumnsThatAreInOrderNeedNoGathering) {
  const auto order_in = [](const PackedCopy& copy) {
    return copy.load().blocks_of<Mlp>().front()->up.weight.quantised->column_order();
  };
  EXPECT_THAT(order_in(PackedCopy("gptq_v2")), ::testing::IsEmpty());
  PackedCopy copy("compressed_order");
  EXPECT_THAT(order_in(copy), ::testing::SizeIs(64));
  copy.overwrite("model.layers.0.mlp.up_proj.weight_g_idx", std::vector<int32_t>(64, -1));
  EXPECT_THAT(order_in(copy), ::testing::IsEmpty());
}

TEST(Packed, OnlyASpareBiasOfZerosIsIgnored) {
  PackedCopy("auto_gptq", "gptq_model-4bit-64g.safetensors")
      .overwrite("model.layers.0.mlp.up_proj.bias", {0, 1})
      .expect_refusal("up_proj.bias\", for which its settings have no place",
                      ErrorCode::unsupported);
}

TEST(Packed, AFolderThatDoesNotSayHowItIsQuantisedIsToldSo) {
  for (const char* name : {"awq", "gptq_v1", "gptq_gpt2", "compressed_packed"}) {
    PackedCopy(name)
        .replace("config.json", "quantization_config", "some_other_settings")
        .expect_refusal("config.json has no quantization_config");
  }
}

TEST(Packed, TensorsThatContradictTheSettingsAreNamed) {
  const std::string config = "config.json";
  const std::string weights = "model.safetensors";
  PackedCopy("awq")
      .replace(config, R"("group_size":64)", R"("group_size":32)")
      .expect_refusal("q_proj.scales has shape [2, 128], which does not fit the groups");
  PackedCopy("gptq_v2")
      .replace(config, R"("bits":4)", R"("bits":8)")
      .expect_refusal("q_proj.qweight has shape [8, 128], but config.json implies [16, 128]");
  PackedCopy("gptq_v2")
      .replace(config, R"("intermediate_size":192)", R"("intermediate_size":160)")
      .expect_refusal("gate_proj.qweight has shape [8, 192], but config.json implies [8, 160]");
  PackedCopy("gptq_v2")
      .replace(weights, "up_proj.qzeros", "up_proj.qzeroz")
      .expect_refusal("no tensor model.layers.0.mlp.up_proj.qzeros");
  PackedCopy("gptq_v2")
      .replace(weights, "up_proj.scales", "up_proj.weight")
      .expect_refusal("up_proj.weight is stored both packed and unpacked");
  PackedCopy("fp8_block")
      .replace(config, "[32,64]", "[64,64]")
      .expect_refusal("weight_scale_inv has");
  PackedCopy("fp8_block")
      .replace(weights, "F8_E4M3", "F8_E5M2")
      .expect_refusal("has type \"F8_E5M2\"", ErrorCode::unsupported);
  PackedCopy("compressed_packed")
      .replace(weights, "o_proj.weight_shape", "o_proj.weight_other")
      .expect_refusal("o_proj.weight_other\", for which", ErrorCode::unsupported);
}

PackingConfig packing_of(const std::string& settings) {
  const JsonDocument document("{" + settings + "}", ErrorCode::invalid_checkpoint);
  return read_packing_config(document.root());
}

TEST(Packed, OtherMethodsAndSettingsAreRefusedByName) {
  const std::string awq = R"("quant_method": "awq", )";
  const std::string gptq = R"("quant_method": "gptq", "bits": 4, )";
  const std::string compressed = R"("quant_method": "compressed-tensors", )";
  const auto weights = [&](const std::string& keys) {
    return compressed + R"("config_groups": {"a": {"weights": {)" + keys + "}}}";
  };
  const std::pair<std::string, const char*> cases[] = {
      {R"("quant_method": "bitsandbytes")", "quant_method \"bitsandbytes\""},
      {awq + R"("bits": 4, "version": "GEMV")", "version \"gemv\""},
      {awq + R"("bits": 4, "zero_point": false)", "zero_point false"},
      {awq + R"("w_bit": 8)", "w_bit 8"},
      {gptq + R"("group_size": 16)", "group_size 16, no multiple of 32,"},
      {gptq + R"("checkpoint_format": "marlin")", "checkpoint_format \"marlin\""},
      {gptq + R"("is_marlin_format": true)", "is_marlin_format"},
      {gptq + R"("pack_dtype": "int16")", "pack_dtype \"int16\""},
      {gptq + R"("rotation": "hadamard")", "rotation \"hadamard\""},
      {gptq + R"("dynamic": {"+:.*": {"bits": 3}})", "bits 3"},
      {R"("quant_method": "fp8", "fmt": "e5m2")", "fmt \"e5m2\""},
      {compressed + R"("sparsity_config": {"format": "sparse-24-bitmask"})", "bitmask\""},
      {compressed +
           R"("transform_config": {"config_groups": {"u": {"apply": [{"location": "input"}]}}})",
       "location \"input\""},
      {weights("") + R"(, "format": "nvfp4-pack-quantized")", "\"nvfp4-pack-quantized\""},
      {weights(R"("num_bits": 2)"), "num_bits 2"},
      {weights(R"("num_bits": 4, "type": "float")"), "FP4"},
      {weights(R"("strategy": "tensor_group")"), "strategy \"tensor_group\""}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { return packing_of(bad.first); },
                fails_with(ErrorCode::unsupported,
                           bad.second + std::string(" is not supported; download the model as")));
  }
  EXPECT_THAT([&] { return packing_of(gptq + R"("group_size": 0)"); },
              fails_with(ErrorCode::invalid_checkpoint, "group_size must be positive"));
}

}  // namespace
}  // namespace cria::testing
