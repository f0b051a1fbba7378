#include "engine/request/stop_strings.h"

#include <utility>

namespace cria {

StopString::StopString(std::string text) : text_(std::move(text)), border_(text_.size() + 1) {
  for (int length = 2; length <= size(); ++length) {
    border_[length] = advance(border_[length - 1], text_[length - 1]);
  }
}

int StopString::advance(int matched, char byte) const {
  while (matched > 0 && (matched == size() || text_[matched] != byte)) matched = border_[matched];
  return text_[matched] == byte ? matched + 1 : 0;
}

}  // namespace cria
