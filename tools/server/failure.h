#pragma once

#include "tools/server/message.h"

namespace cria::server {

/// The `std::exception` being handled, as a client sees it.
HttpError current_http_error();

}  // namespace cria::server
