#pragma once

#include <string_view>

namespace cria::bench {

/// For prompts, so that a real model's logits are as peaked as they are in use.
inline constexpr std::string_view kPromptText =
    "The ferry left the harbour an hour before dawn, and by the time the sun was up the islands "
    "had come into view. Most of the passengers slept, but an old woman at the rail was telling "
    "anyone who would listen about the winter when the whole bay froze and people walked to "
    "market. ";

}  // namespace cria::bench
