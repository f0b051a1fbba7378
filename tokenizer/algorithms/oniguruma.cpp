#include "tokenizer/algorithms/oniguruma.h"

#include <string>

#include "cria/error.h"

namespace cria::tokenizer {
namespace {

/// Null if the linked library is usable. A host may export `onig_new` from a copy of its own, such
/// as Ruby's fork or an old release, that lacks the newest function that cria calls. The loader
/// then finds the two in different files.
void* open_private_copy() {
  Dl_info contested{};
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&onig_new), &contested);
  dladdr(reinterpret_cast<void*>(&onig_set_retry_limit_in_search_of_match_param), &library);
  if (contested.dli_fbase == library.dli_fbase) return nullptr;
  // In a namespace of its own, the library's calls to itself cannot reach that copy either.
  if (void* copy = dlmopen(LM_ID_NEWLM, library.dli_fname, RTLD_NOW)) return copy;
  throw Error(ErrorCode::internal,
              std::string("this program has its own Oniguruma, and another cannot be loaded: ") +
                  dlerror());
}

}  // namespace

Oniguruma::Oniguruma() : copy_(open_private_copy()) {
  choose(&onig_initialize, "onig_initialize")(&utf8, 1);
  syntax.op2 &= ~(ONIG_SYN_OP2_QMARK_BRACE_CALLOUT_CONTENTS | ONIG_SYN_OP2_ASTERISK_CALLOUT_NAME);
}

const Oniguruma& Oniguruma::get() {
  static const Oniguruma library;
  return library;
}

}  // namespace cria::tokenizer
