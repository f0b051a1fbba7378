#pragma once

#include <algorithm>
#include <functional>
#include <span>

#include "kernels/cpu/softmax.h"
#include "kernels/sampling.h"

namespace cria::cpu {

using Logits = std::span<const float>;

/// `visit` may raise `floor`.
template <class Visit>
void for_each_at_least(Logits logits, const float& floor, Visit visit) {
  const auto size = static_cast<int>(logits.size());
  for (int token = 0; token < size; ++token) {
    if (logits[token] < floor) token = find_at_least(logits, token, floor);
    if (token < size) visit(token);
  }
}

/// The keys of the k best logits not below `floor`, in no order. Each time the list fills it is cut
/// back and the floor rises, so most tokens cost one comparison.
inline std::span<RankKey> select_top(Logits logits, int k, float floor, RankKey* keys) {
  const int room = 2 * k + 64;
  int count = 0;
  const auto cut_back = [&] {
    std::nth_element(keys, keys + k - 1, keys + count, std::greater<>());
    count = k;
    floor = logit_of(keys[k - 1]);
  };
  for_each_at_least(logits, floor, [&](int token) {
    keys[count++] = rank_key(logits[token], token);
    if (count == room) cut_back();
  });
  if (count > k) cut_back();
  return {keys, keys + count};
}

}  // namespace cria::cpu
