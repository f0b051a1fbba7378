#pragma once

namespace cria::cli {

/// Makes SIGINT, SIGTERM and SIGHUP end the program, or call `handler` if there is one. It leaves
/// alone any that the program was started to ignore, as a background job is.
void handle_ending_signals(void (*handler)(int) = nullptr);

}  // namespace cria::cli
