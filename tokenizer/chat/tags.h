#pragma once

// Small operations on what templates write, in which a tag counts as one unit.

#include <cstddef>
#include <string_view>

namespace cria::chat {

inline constexpr size_t kMaxTagBytes = 64;
inline constexpr std::string_view kWhiteSpace = " \t\n\v\f\r";

inline bool is_white(char byte) { return kWhiteSpace.find(byte) != std::string_view::npos; }
bool has_letter(std::string_view text);

/// The size of a tag such as <|user|>, <<SYS>> or [/INST] at the start of `text`, or 0.
size_t tag_size(std::string_view text);

/// The start that both texts share, which ends inside no tag or character.
std::string_view common_start(std::string_view first, std::string_view second);

/// A text cut into its leading white space, the rest, and its trailing white space.
struct Padded {
  explicit Padded(std::string_view text);

  std::string_view before;
  std::string_view core;
  std::string_view after;
};

}  // namespace cria::chat
