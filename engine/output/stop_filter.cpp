#include "engine/output/stop_filter.h"

#include <algorithm>

namespace cria {

const StopString* StopFilter::push(std::string_view text, bool armed, std::string& out) {
  const auto starts_a_stop = [&](unsigned char byte) { return first_bytes_[byte]; };
  if (held_.empty() && std::ranges::none_of(text, starts_a_stop)) {
    out += text;
    return nullptr;
  }
  for (const char byte : text) {
    held_ += byte;
    // Of stops that end together, the longest is cut, so that no part of any is left.
    const StopString* found = nullptr;
    for (size_t i = 0; i < stops_.size(); ++i) {
      matched_[i] = stops_[i].advance(matched_[i], byte);
      if (!armed || matched_[i] < stops_[i].size()) continue;
      if (found == nullptr || stops_[i].size() > found->size()) found = &stops_[i];
    }
    if (found != nullptr) {
      if (!keeps_stop_) held_.erase(held_.size() - found->size());
      finish(out);
      return found;
    }
  }
  const size_t safe = held_.size() - (matched_.empty() ? 0 : std::ranges::max(matched_));
  out.append(held_, 0, safe);
  held_.erase(0, safe);
  return nullptr;
}

void StopFilter::finish(std::string& out) {
  out += held_;
  held_.clear();
}

}  // namespace cria
