#pragma once

// Oniguruma, for a library inside someone else's process. The host program may use it too, and then
// shares its global settings: so never change one, and never call onig_end.

#define ONIG_ESCAPE_UCHAR_COLLISION
#define ONIG_ESCAPE_REGEX_T_COLLISION
#include <dlfcn.h>
#include <oniguruma.h>

namespace cria::tokenizer {

/// Call the library only through these members. They are the linked functions, unless the host has
/// taken their names, as Ruby does with an incompatible fork. Then they are those of a private
/// copy.
class Oniguruma {
  template <class Symbol>
  Symbol* choose(Symbol* linked, const char* name) const {
    return copy_ == nullptr ? linked : reinterpret_cast<Symbol*>(dlsym(copy_, name));
  }

  Oniguruma();

  void* copy_;  // comes first, since the members below are initialized from it

 public:
  /// Initializes the library on the first call, from any thread.
  static const Oniguruma& get();

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is a name to declare
#define CRIA_FUNCTION(name) decltype(&::name) name = choose(&::name, #name)
  CRIA_FUNCTION(onig_error_code_to_str);
  CRIA_FUNCTION(onig_free);
  CRIA_FUNCTION(onig_free_match_param);
  CRIA_FUNCTION(onig_new);
  CRIA_FUNCTION(onig_new_match_param);
  CRIA_FUNCTION(onig_region_free);
  CRIA_FUNCTION(onig_region_new);
  CRIA_FUNCTION(onig_search_with_param);
  CRIA_FUNCTION(onig_set_callout_user_data_of_match_param);
  CRIA_FUNCTION(onig_set_match_stack_limit_size_of_match_param);
  CRIA_FUNCTION(onig_set_progress_callout_of_match_param);
  CRIA_FUNCTION(onig_set_retry_limit_in_match_of_match_param);
  CRIA_FUNCTION(onig_set_retry_limit_in_search_of_match_param);
#undef CRIA_FUNCTION

  OnigEncoding utf8 = choose(&OnigEncodingUTF8, "OnigEncodingUTF8");
  /// The default syntax, less callouts, which would run the host's hooks.
  OnigSyntaxType syntax = *choose(&OnigSyntaxOniguruma, "OnigSyntaxOniguruma");
};

}  // namespace cria::tokenizer
