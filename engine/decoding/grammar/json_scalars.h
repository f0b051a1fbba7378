#pragma once

#include <map>
#include <string>

#include "engine/decoding/grammar/schema.h"

namespace cria::grammar {

/// The JSON strings and numbers that schemas allow. Equal constraints share one rule.
class JsonScalars {
 public:
  explicit JsonScalars(Rules& rules);

  Expression string(const Conjunction& all);
  Expression number(const Conjunction& all, bool whole);

 private:
  Expression matching(const Conjunction& all, int shortest, int longest);
  Expression bounded(const Conjunction& all, bool whole);

  Rules& rules_;
  Expression character_;  // in any of its spellings
  std::map<std::string, Expression> by_constraints_;
};

}  // namespace cria::grammar
