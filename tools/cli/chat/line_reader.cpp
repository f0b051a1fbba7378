#include "tools/cli/chat/line_reader.h"

#include <fmt/format.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <new>

#include "engine/base/saved_text.h"
#include "tools/cli/prompt_file.h"

namespace cria::cli {
namespace {

constexpr int kHistoryLines = 1000;

/// Where the editor draws. Redirected output must hold the replies alone.
std::FILE* terminal() { return isatty(STDOUT_FILENO) != 0 ? stdout : stderr; }

char* prompt_of(EditLine* editor) {
  void* prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return static_cast<std::string*>(prompt)->data();
}

}  // namespace

LineReader::LineReader() {
  if (isatty(STDIN_FILENO) == 0) return;
  between_messages_.emplace();
  // Our text is UTF-8 in any locale, and in the default one libedit drops all but ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  history_.reset(history_init());
  editor_.reset(el_init("cria", stdin, terminal(), stderr));
  if (!history_ || !editor_) throw std::bad_alloc();
  HistEvent event{};
  history(history_.get(), &event, H_SETSIZE, kHistoryLines);
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_CLIENTDATA, &prompt_);
  el_set(editor_.get(), EL_PROMPT, prompt_of);
  el_set(editor_.get(), EL_SIGNAL, 1);  // restores the terminal when a signal stops or ends us
  el_source(editor_.get(), nullptr);
  pastes_.emplace(editor_.get(), terminal());
}

std::optional<std::string> LineReader::next() {
  for (;;) {
    std::optional<std::string> line = on_terminal() ? edit() : read();
    if (!line || !is_blank(*line)) return line;
  }
}

std::optional<std::string> LineReader::edit() {
  std::string message;
  for (;;) {
    prompt_ = message.empty() ? "> " : ". ";
    const InterruptCatcher interrupt;
    int size = 0;
    const char* typed = el_gets(editor_.get(), &size);
    if (typed == nullptr) {
      std::fputc('\n', terminal());
      // Ctrl-C discards what was typed.
      return interrupt.caught() ? std::optional<std::string>("") : std::nullopt;
    }
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    HistEvent event{};
    if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
    message += line;
    if (!line.ends_with('\\')) return message;
    message.back() = '\n';
  }
}

std::optional<std::string> LineReader::read() {
  std::string line;
  const Input::Found found = piped_.read_line(line, kMaxPromptBytes);
  if (found == Input::Found::end) return std::nullopt;
  ++lines_read_;
  if (found == Input::Found::too_much) {
    throw Error(ErrorCode::invalid_request,
                fmt::format("line {} is longer than {} MiB", lines_read_, kMaxPromptBytes >> 20));
  }
  if (line.ends_with('\r')) line.pop_back();
  return clean_saved_text(line, ErrorCode::invalid_request, lines_read_);
}

}  // namespace cria::cli
