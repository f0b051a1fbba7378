#pragma once

// A template comes with a downloaded checkpoint, so nothing that it does may be unbounded.

#include <cstddef>

#include "tokenizer/chat/jinja/error.h"

namespace cria::chat {

inline constexpr size_t kMaxTemplateBytes = size_t{1} << 20;
inline constexpr size_t kMaxNameBytes = 256;
/// Of any string, the output included.
inline constexpr size_t kMaxTextBytes = size_t{16} << 20;
inline constexpr size_t kMaxItems = size_t{1} << 20;
/// Of blocks and brackets in a template, and of lists and dicts in a value.
inline constexpr int kMaxNesting = 80;
/// Of the blocks and expressions that are being evaluated, through all macro calls.
inline constexpr int kMaxDepth = 400;

/// What is left for one rendering, counted in bytes made or read. Nothing is given back when a
/// value dies, so this one figure bounds both time and memory, and does so repeatably.
class Budget {
 public:
  /// The costs of one operation, and of decoding one character, which take longer than a copy.
  static constexpr size_t kOperation = 64;
  static constexpr size_t kCharacter = 8;

  explicit Budget(size_t bytes = size_t{512} << 20) : left_(bytes) {}

  void spend(size_t bytes) {
    if (bytes > left_) fail("the rendering takes too much time or memory");
    left_ -= bytes;
  }

 private:
  size_t left_;
};

/// Counts one level of recursion while it lives.
class Level {
 public:
  Level(int& depth, int most) : depth_(depth) {
    if (depth_ == most) fail("the template nests deeper than {} levels", most);
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  int& depth_;
};

}  // namespace cria::chat
