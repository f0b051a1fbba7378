#pragma once

#include <map>
#include <memory>
#include <string>

#include "tools/server/route.h"

/// OpenAI's Responses API.
namespace cria::server::responses {

/// A function of a `namespace` tool.
struct MemberFunction {
  std::string space;
  std::string name;
};

/// By the one name that the model knows each by.
using MemberFunctions = std::map<std::string, MemberFunction>;

/// `settings` is an object of the keys that every response repeats from its request.
std::unique_ptr<Writer> make_writer(const Model& model, Json settings, MemberFunctions members);

}  // namespace cria::server::responses
