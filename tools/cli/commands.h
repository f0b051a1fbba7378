#pragma once

#include "tools/cli/arguments.h"

/// Each returns the exit status, or throws.
namespace cria::cli {

int run_generate(const Arguments& arguments);
int run_batch(const Arguments& arguments);
int run_chat(const Arguments& arguments);
int run_explain(const Arguments& arguments);
int run_info(const Arguments& arguments);
int run_perplexity(const Arguments& arguments);
int run_check(const Arguments& arguments);
int run_serve(const Arguments& arguments);
int run_pull(const Arguments& arguments);
int run_list(const Arguments& arguments);

}  // namespace cria::cli
