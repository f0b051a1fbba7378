#include "kernels/cpu/instruction_set.h"

#include <hwy/targets.h>

// Highway keeps its choice of instruction set in a global of its shared library. A host that uses
// Highway too may change that at any time, and matrices packed for one vector width would then be
// read with another. So the build renames this function, and the kernels' dispatch asks it instead.
hwy::ChosenTarget& hwy::cria_chosen_target() {
  constinit static ChosenTarget chosen;
  return chosen;
}

namespace cria::cpu {

void use_instruction_set(int64_t target) {
  hwy::cria_chosen_target().Update(target != 0 ? target : hwy::SupportedTargets());
}

}  // namespace cria::cpu
