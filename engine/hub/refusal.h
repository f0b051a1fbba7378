#pragma once

#include <string>
#include <string_view>

#include "cria/error.h"
#include "engine/hub/http.h"
#include "engine/hub/settings.h"

namespace cria::hub {

/// What a request was about.
struct Subject {
  std::string_view repository;
  std::string_view revision;
  std::string_view file;
};

/// The error for a request that failed: its cause, what to do, and the Hub's own words.
Error describe_failure(const Reply& reply, const Subject& subject, const Settings& settings);

}  // namespace cria::hub
