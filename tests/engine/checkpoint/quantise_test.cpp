// The option `quantize`.

#include "kernels/cpu/quantise.h"

#include <hwy/targets.h>

#include <cmath>
#include <iostream>

#include "cria/engine.h"
#include "engine/checkpoint/gguf/stored_tensors.h"
#include "engine/checkpoint/quantise/quantise_model.h"
#include "kernels/cpu/instruction_set.h"
#include "kernels/named_formats.h"
#include "tests/engine/checkpoint/unpacked_weights.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/random.h"
#include "tests/support/tiny_model.h"

namespace cria::testing {
namespace {

/// With llama.cpp's RMS error on standard normal weights, from packed/llama_cpp_errors.py.
constexpr std::pair<WeightFormat, double> kPeerErrors[] = {
    {formats::kQ5_0, 0.0427}, {formats::kQ6_K, 0.0177}, {formats::kQ4_K, 0.0714}};

std::vector<float> round_trip(const WeightFormat& format, std::vector<float> weights) {
  QuantisedRow row(format, static_cast<int>(weights.size()));
  cpu::quantise_row(format, weights, std::vector<float>(weights.size(), 1), row);
  row.dequantise(format, weights);
  return weights;
}

double rms_difference(const std::vector<float>& a, const std::vector<float>& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(sum / static_cast<double>(a.size()));
}

TEST(Quantise, BeatsLlamaCppAndIsTheSameOnEveryInstructionSet) {
  // An odd number of superblocks, so that the last vector of groups is not full.
  const std::vector<float> weights = Random(1).values(255 * 256, 0.02F);
  for (const auto& [format, peer_error] : kPeerErrors) {
    const std::vector<float> rounded = round_trip(format, weights);
    EXPECT_LT(rms_difference(rounded, weights) / 0.02, peer_error) << format.bits;
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      cpu::use_instruction_set(target);
      EXPECT_TRUE(round_trip(format, weights) == rounded) << hwy::TargetName(target);
    }
    cpu::use_instruction_set(0);
  }
}

TEST(Quantise, Int8IsLlamaCppsToTheBit) {
  const gguf::StoredTensors stored =
      gguf::read_parts(std::make_shared<const GgufFile>(CRIA_TEST_DATA "/gguf/rounded.gguf"), {});
  const Tensor original = stored.at("original").locate(0, 512);
  const Tensor rounded = stored.at("Q8_0").locate(0, 512);
  EXPECT_EQ(round_trip(formats::kQ8_0, to_floats({&original})), to_floats({&rounded}));
}

/// To within the rounding of an f16 scale, which is one and a half units at most.
TEST(Quantise, KeepsRowsThatAreFlatOrExtreme) {
  for (const WeightFormat& format :
       {formats::kQ8_0, formats::kQ5_0, formats::kQ6_K, formats::kQ4_K}) {
    for (const float value : {0.0F, 1e-40F, 1e-12F, 0.37F, -0.37F, kLargestF16}) {
      const std::vector<float> flat(256, value);
      std::vector<float> lone(256);
      lone[77] = value;
      for (const std::vector<float>& weights : {flat, lone}) {
        EXPECT_LE(rms_difference(round_trip(format, weights), weights),
                  0x1.8p-10 * std::fabs(value) + 1e-11)
            << format.bits << " bits, " << value;
      }
    }
  }
}

/// Only the MLP's output has rows of whole superblocks.
ModelShape quantisable(ModelShape shape) {
  shape.hidden_size = shape.architecture == "gpt2" ? 128 : 96;
  shape.intermediate_size = 256;
  return shape;
}

TEST(Quantise, EachMatrixStaysNearItsOriginal) {
  for (const ModelShape& shape : {tiny_shape(), tiny_gpt2_shape()}) {
    const Model original = TinyModel(quantisable(shape)).checkpoint().model;
    Model model = original;
    quantise_model(model, "int8");
    for (size_t i = 0; const Tensor* matrix : model.matrices()) {
      const Tensor source = row_major(*original.matrices().at(i++));
      if (matrix == &model.embedding.positions) continue;
      const std::vector<float> weights = to_floats({&source});
      const double size = rms_difference(weights, std::vector<float>(weights.size()));
      ASSERT_TRUE(matrix->quantised);
      EXPECT_LT(rms_difference(unpacked_weights(*matrix), weights) / size, 0.006);
    }
  }
}

TEST(Quantise, SparesTheChannelsThatEarlierBlocksWriteLarge) {
  TinyModel tiny(quantisable(tiny_shape()));
  const auto error_of_first_column = [&] {
    Model model = tiny.checkpoint().model;
    quantise_model(model, "int4");
    const std::vector<float> found = unpacked_weights(model.blocks_of<Mlp>().back()->up.weight);
    const std::vector<float>& weights = tiny.tensors.at("model.layers.1.mlp.up_proj.weight").values;
    double sum = 0;
    for (size_t i = 0; i < found.size(); i += model.hidden_size()) {
      sum += std::pow(found[i] - weights[i], 2);
    }
    return sum;
  };
  const double usual = error_of_first_column();
  TinyModel::Stored& output = tiny.tensors.at("model.layers.0.mlp.down_proj.weight");
  for (float& weight : std::span(output.values).first(output.columns)) weight *= 8;
  EXPECT_LT(error_of_first_column(), usual / 4);
}

TEST(Quantise, Int4MixesFormatsAsQ4KMDoes) {
  // The bits of the embedding and the head, of the first attention, and of each MLP's output.
  const auto describe = [](const char* name) {
    Model model = bench::made_up_checkpoint(config_json(bench::named_shape(name))).model;
    quantise_model(model, "int4");
    std::string bits;
    const auto add = [&](const Tensor& matrix) {
      bits += matrix.quantised ? std::to_string(matrix.quantised->format.bits) : "-";
    };
    add(model.embedding.tokens);
    add(model.head.weight);
    bits += ' ';
    for (const Tensor* matrix : model.blocks_of<Attention>().front()->matrices()) add(*matrix);
    bits += ' ';
    for (const Mlp* mlp : model.blocks_of<Mlp>()) add(mlp->down.weight);
    return bits;
  };
  EXPECT_EQ(describe("smollm2-135m"), "8- 5585 666446446446446446446446446666");
  EXPECT_EQ(describe("llama-3.1-8b"), "46 4464 66664464464464464464464464466666");
}

TEST(Quantise, WhatItCannotDoIsNamed) {
  TinyModel tiny(quantisable(tiny_shape()));
  const auto expect_refusal = [](Model model, const char* option, const char* message) {
    const auto load = [&] {
      quantise_model(model, option);
      unpacked_weights(model.head.weight);
    };
    EXPECT_THAT(load, fails_with(ErrorCode::invalid_option, message));
  };
  Model model = tiny.checkpoint().model;
  expect_refusal(model, "q4", "quantize must be int8 or int4, got \"q4\"");
  quantise_model(model, "int8");
  expect_refusal(model, "int4", "already quantised (some of it as Q8_0)");
  for (const float weight : {1e6F, NAN}) {
    tiny.tensors.at("lm_head.weight").values.back() = weight;
    expect_refusal(tiny.checkpoint().model, "int8", "NaN or beyond f16's range");
  }
}

TEST(Quantise, LeavesRowsThatAreNoMultipleOf32) {
  Model model = TinyModel().checkpoint().model;
  quantise_model(model, "int4");
  EXPECT_FALSE(model.blocks_of<Attention>().front()->query.weight.quantised);
  EXPECT_TRUE(model.blocks_of<Attention>().front()->output.weight.quantised);
}

class QuantisedEngine : public DeviceTest {};

TEST_P(QuantisedEngine, StaysNearTheModelInFewerBytes) {
  ModelShape shape = quantisable(tiny_shape());
  shape.hidden_size = 128;  // a GPU pads rows to a multiple of 64, as real ones already are
  TinyModel tiny(shape);
  const auto run = [&](Dtype stored, const char* quantize) {
    Engine engine(tiny.save(stored), {.device = GetParam(),
                                      .dtype = "f16",
                                      .kv_tokens = 64,
                                      .quantize = quantize,
                                      .activations = on_cuda() ? "auto" : "f32"});
    const Result result = engine.generate(Request{.prompt = "Pack my box with five dozen jugs",
                                                  .max_tokens = 1,
                                                  .logprobs = 0,
                                                  .echo = true});
    std::vector<float> logprobs;
    logprobs.reserve(result.prompt_logprobs.size());
    for (const auto& logprob : result.prompt_logprobs) logprobs.push_back(logprob.value_or(0));
    return std::pair(logprobs, static_cast<double>(engine.info().weight_bytes));
  };
  const auto [exact, bytes] = run(Dtype::bf16, "");
  const auto [int8, int8_bytes] = run(Dtype::f16, "int8");
  const auto [int4, int4_bytes] = run(Dtype::bf16, "int4");
  std::cout << "RMS logprob errors: " << rms_difference(int8, exact) << " and "
            << rms_difference(int4, exact) << '\n';
  EXPECT_LT(rms_difference(int8, exact), 0.06);
  EXPECT_LT(rms_difference(int4, exact), 0.5);
  EXPECT_LT(int8_bytes, 0.56 * bytes);
  EXPECT_LT(int4_bytes, 0.45 * bytes);
}

CRIA_ON_BOTH_DEVICES(QuantisedEngine);

}  // namespace
}  // namespace cria::testing
