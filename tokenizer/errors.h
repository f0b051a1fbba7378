#pragma once

// Ways to refuse a tokenizer. They give only the cause: whoever opened the file adds its name.

#include <string>

#include "cria/error.h"

namespace cria::tokenizer {

[[noreturn]] inline void throw_damaged(const std::string& cause) {
  throw Error(ErrorCode::invalid_checkpoint, cause);
}

/// `what` is a noun phrase, such as `the normalizer "Lowercase"`.
[[noreturn]] inline void throw_unsupported(const std::string& what) {
  throw Error(ErrorCode::unsupported, what + " is not supported");
}

}  // namespace cria::tokenizer
