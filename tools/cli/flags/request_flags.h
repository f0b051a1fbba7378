#pragma once

#include <CLI/CLI.hpp>

#include <array>

#include "cria/request.h"

/// A request's keys as flags, in the groups in which commands take them.
namespace cria::cli {

void add_sampling_flags(CLI::App& command, Request& request);
void add_constraint_flags(CLI::App& command, Request& request);
/// Sampling, beams and constraints.
void add_decoding_flags(CLI::App& command, Request& request);

void add_prompt_flags(CLI::App& command, Request& request);
void add_scoring_flag(CLI::App& command, Request& request);
void add_ending_flags(CLI::App& command, Request& request);
/// What the result holds, and how the request is scheduled and cached.
void add_output_flags(CLI::App& command, Request& request);

/// Returns the flag and its twin that reads a file.
std::array<CLI::Option*, 2> add_messages_flags(CLI::App& command, Request& request);
/// Makes the system prompt the request's one message.
CLI::Option* add_system_flag(CLI::App& command, Request& request);
void add_template_flags(CLI::App& command, Request& request, const std::string& group);
/// The template's flags, and the others that only a chat takes.
void add_reply_flags(CLI::App& command, Request& request);

}  // namespace cria::cli
