#pragma once

#include "engine/backend/capacity.h"
#include "engine/backend/step.h"

namespace cria::bench {

/// For a step made by hand with one page table a sequence: gives every cache group the same table,
/// within its own equal part of the cache. No window then frees anything.
inline Step in_every_group(const Step& step, const Capacity& capacity) {
  const int group_pages = capacity.pages / capacity.groups();
  Step wide = step;
  wide.table_starts.clear();
  for (const int32_t start : step.table_starts) {
    for (int group = 0; group < capacity.groups(); ++group) {
      wide.table_starts.push_back(start + group * static_cast<int>(step.pages.size()));
    }
  }
  for (int first = group_pages; first < group_pages * capacity.groups(); first += group_pages) {
    for (const int32_t page : step.pages) wide.pages.push_back(first + page);
    for (const PageCopy& copy : step.copies)
      wide.copies.push_back({first + copy.from, first + copy.to});
  }
  return wide;
}

}  // namespace cria::bench
