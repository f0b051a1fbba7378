#pragma once

#include <vector>

#include "engine/scheduler/sequence.h"

namespace cria {

template <class T>
void prefetch(const T& object) {
  for (size_t line = 0; line < sizeof object; line += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + line);
  }
}

/// A large batch's sequences do not fit in the cache, and a walk over them would wait for each.
inline void prefetch_ahead(const std::vector<SequencePtr>& sequences, size_t index) {
  if (index + 6 >= sequences.size()) return;
  prefetch(*sequences[index + 6]);
  const Sequence& sooner = *sequences[index + 3];
  prefetch(*sooner.channel);
  __builtin_prefetch(sooner.output.data() + sooner.output.size());
  __builtin_prefetch(sooner.pages.pages().data());
}

}  // namespace cria
