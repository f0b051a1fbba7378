// This program defines some of Oniguruma's functions itself, as Ruby does. cria must not call them.

#include <cstdlib>

#include "tokenizer/algorithms/regex.h"

extern "C" {
[[gnu::visibility("default")]] void onig_new() { std::abort(); }
// Releases before 6.9.5 have this one too, for a smaller struct.
[[gnu::visibility("default")]] void onig_new_match_param() { std::abort(); }
// Oniguruma's own search calls this one.
[[gnu::visibility("default")]] void onig_region_clear() { std::abort(); }
}

int main() { return cria::tokenizer::Regex(R"(\p{L}+)").find_all("é 1 ab").size() == 2 ? 0 : 1; }
