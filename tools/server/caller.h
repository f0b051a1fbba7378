#pragma once

#include "tools/server/route.h"

namespace cria::server {

/// `route.read`, with the caller's API key, Origin and user names mixed into the task's salt. Only
/// requests that agree in all of them share cached prefixes, so that no caller can learn what
/// another has sent.
TaskOrReply read_for_caller(const Route& route, const RequestHead& head, Fields body,
                            const Model& model);

}  // namespace cria::server
