#pragma once

#include <memory>
#include <string_view>

#include "tools/server/route.h"

/// Anthropic's Messages API.
namespace cria::server::anthropic {

/// Starts the signature of a thinking block. Clients send that back, so the reasoning itself
/// follows if the block omits it.
inline constexpr std::string_view kSignature = "cria:";

std::unique_ptr<Writer> make_writer(const Model& model, const Request& request,
                                    bool omits_thinking);

}  // namespace cria::server::anthropic
