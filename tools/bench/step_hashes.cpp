#include "tools/bench/step_hashes.h"

#include <bit>

#include "tools/bench/pairing.h"

namespace cria::bench {
namespace {

SampleRow hashed_row(int /*step*/) {
  SampleRow row = nucleus_row(0.6, 0.9);
  row.logprobs = 0;  // it depends on all of a row's logits, where the token seldom does
  return row;
}

/// FNV-1a, a word at a time, continued from the step before.
uint64_t hash_of(const StepHashes& earlier, int step, const StepResult& result) {
  constexpr uint64_t kPrime = 0x100000001B3;
  uint64_t hash = step == 0 ? 0xCBF29CE484222325 : earlier[step - 1];
  for (const Sampled& sampled : result.sampled) {
    hash = (hash ^ static_cast<uint32_t>(sampled.token)) * kPrime;
    hash = (hash ^ std::bit_cast<uint32_t>(sampled.logprob)) * kPrime;
  }
  return hash;
}

}  // namespace

StepHashes hash_steps(StepRig& rig, const Decoding& decoding, int least_steps, const Budget& time) {
  StepHashes hashes;
  rig.decode(decoding, hashed_row, [&](int step, const StepResult& result, double) {
    require_tokens(result);
    hashes.push_back(hash_of(hashes, step, result));
    return step + 1 < decoding.tokens && (step + 1 < least_steps || !time.spent());
  });
  return hashes;
}

std::optional<int> find_difference(StepRig& rig, const Decoding& decoding,
                                   const StepHashes& expected) {
  std::optional<int> first;
  rig.decode(decoding, hashed_row, [&](int step, const StepResult& result, double) {
    if (hash_of(expected, step, result) != expected[step]) first = step;
    return !first && step + 1 < std::ssize(expected);
  });
  return first;
}

}  // namespace cria::bench
