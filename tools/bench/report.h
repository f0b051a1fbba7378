#pragma once

#include <boost/json/value.hpp>

#include "engine/base/json_writer.h"
#include "tools/console/console.h"

namespace cria::bench {

/// Its keys keep their order.
using Report = boost::json::object;

/// As one line.
inline void print_json(const Report& report) { console::print(write_json(report) + "\n"); }

}  // namespace cria::bench
