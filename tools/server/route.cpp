#include "tools/server/route.h"

#include <vector>

namespace cria::server {
namespace {

/// Filled before `main`, and constant from then on.
std::vector<Route>& all_routes() {
  static std::vector<Route> routes;
  return routes;
}

}  // namespace

AddRoute::AddRoute(const Route& route) { all_routes().push_back(route); }

const Route* find_route(std::string_view path) {
  const Route* wildcard = nullptr;
  for (const Route& route : all_routes()) {
    if (route.path == path) return &route;
    const std::string_view stem = route.path.substr(0, route.path.size() - 1);
    if (route.path.ends_with('*') && path.starts_with(stem)) wildcard = &route;
  }
  return wildcard;
}

}  // namespace cria::server
