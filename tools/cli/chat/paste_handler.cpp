#include "tools/cli/chat/paste_handler.h"

#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <string>
#include <string_view>
#include <tuple>

#include "tools/cli/chat/slash_commands.h"
#include "tools/cli/signals.h"

namespace cria::cli {
namespace {

/// Ctrl-^, which takes over Enter's own job of ending the line.
constexpr const wchar_t* kAcceptKey = L"\x1e";
constexpr wchar_t kEndOfInputKey = L'\x04';
constexpr wchar_t kEscapeKey = L'\x1b';
constexpr std::string_view kStopMarking = "\x1b[?2004l";

std::atomic<int> marking_descriptor = -1;

/// A terminal that takes no output must not keep the program alive.
void stop_marking_and_end(int number) {
  pollfd output{.fd = marking_descriptor, .events = POLLOUT};
  if (poll(&output, 1, 0) > 0)
    std::ignore = write(output.fd, kStopMarking.data(), kStopMarking.size());
  handle_ending_signals();
  std::raise(number);
}

bool has_input_within(std::chrono::milliseconds time) {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return poll(&input, 1, static_cast<int>(time.count())) > 0;
}

/// Terminals send CR, LF or both for a line break, and libedit swaps the two.
void insert_pasted(EditLine* editor, std::wstring_view pasted) {
  const auto is_break = [&](size_t at) { return pasted[at] == L'\r' || pasted[at] == L'\n'; };
  std::wstring text;
  for (size_t at = 0; at < pasted.size(); ++at) {
    if (pasted[at] != L'\0') text += is_break(at) ? L'\n' : pasted[at];
    const bool is_pair = at + 1 < pasted.size() && is_break(at) && is_break(at + 1);
    if (is_pair && pasted[at] != pasted[at + 1]) ++at;
  }
  el_winsertstr(editor, text.c_str());
}

/// Runs at the mark that starts a paste. The user then sends the text with Enter.
unsigned char take_marked_paste(EditLine* editor, wint_t) {
  constexpr std::wstring_view kEndMark = L"\x1b[201~";
  // In case the mark was lost.
  constexpr std::chrono::seconds kLongestPause(3);
  std::wstring pasted;
  while (!pasted.ends_with(kEndMark) && has_input_within(kLongestPause)) {
    wchar_t next = 0;
    if (el_wgetc(editor, &next) != 1) return CC_EOF;
    pasted += next;
  }
  if (pasted.ends_with(kEndMark)) pasted.resize(pasted.size() - kEndMark.size());
  insert_pasted(editor, pasted);
  return CC_REFRESH;
}

/// Whether a line break ends this line, whatever follows.
bool stands_alone(EditLine* editor) {
  const LineInfo* line = el_line(editor);
  const std::string_view text(line->buffer, line->lastchar);
  return text.ends_with('\\') || is_slash_command(text);
}

bool is_command_line(std::wstring_view line) {
  std::string ascii;
  for (const wchar_t c : line) ascii += c < 0x80 ? static_cast<char>(c) : '_';
  return is_slash_command(ascii);
}

/// What follows a line break at once.
struct Burst {
  std::wstring text;
  std::wstring later_keys{};  ///< What was typed ahead and is no part of the text.
};

/// Returns false if the input ends, or Ctrl-C breaks it off.
bool read_burst(EditLine* editor, Burst& burst) {
  // Shorter than the time between two keys, and longer than that between the parts of a paste.
  constexpr std::chrono::milliseconds kPause(20);
  size_t line_start = burst.text.size();
  while (burst.later_keys.empty() && has_input_within(kPause)) {
    wchar_t next = 0;
    if (el_wgetc(editor, &next) != 1) return false;
    const bool ends_line = next == L'\r' || next == L'\n';
    if (next == kEndOfInputKey || next == kEscapeKey) {
      burst.later_keys = next;
    } else if (ends_line && is_command_line(burst.text.substr(line_start))) {
      burst.later_keys = burst.text.substr(line_start) + kAcceptKey;
      burst.text.resize(line_start);
    } else {
      burst.text += next;
      if (ends_line) line_start = burst.text.size();
    }
  }
  return true;
}

/// Runs at Enter. An unmarked paste is sent at once if it ends with a line break.
unsigned char take_line_break(EditLine* editor, wint_t key) {
  Burst burst{std::wstring(1, static_cast<wchar_t>(key))};
  if (!stands_alone(editor) && !read_burst(editor, burst)) return CC_EOF;
  const size_t end = burst.text.find_last_not_of(L"\r\n") + 1;
  const bool is_sent = end < burst.text.size();
  insert_pasted(editor, burst.text.substr(0, end));
  const std::wstring keys = (is_sent ? kAcceptKey : L"") + burst.later_keys;
  if (!keys.empty()) el_wpush(editor, keys.c_str());
  return end == 0 ? CC_NORM : CC_REFRESH;
}

bool can_mark_pastes(EditLine* editor, std::FILE* terminal) {
  const char* type = std::getenv("TERM");
  int is_editing = 0;
  el_get(editor, EL_EDITMODE, &is_editing);
  // In vi's mode, a bound sequence would take the Escape key from it.
  const wchar_t* keys = L"";
  el_wget(editor, EL_EDITOR, &keys);
  return isatty(fileno(terminal)) != 0 && type != nullptr && std::string_view(type) != "dumb" &&
         is_editing != 0 && std::wstring_view(keys) == L"emacs";
}

}  // namespace

PasteHandler::PasteHandler(EditLine* editor, std::FILE* terminal) {
  el_wset(editor, EL_ADDFN, L"cria-line-break", L"Send, unless it is pasted", take_line_break);
  el_wset(editor, EL_BIND, kAcceptKey, L"ed-newline", nullptr);
  el_wset(editor, EL_BIND, L"^J", L"cria-line-break", nullptr);
  el_wset(editor, EL_BIND, L"^M", L"cria-line-break", nullptr);
  el_wset(editor, EL_BIND, L"^I", L"ed-insert", nullptr);
  if (!can_mark_pastes(editor, terminal)) return;
  el_wset(editor, EL_ADDFN, L"cria-paste", L"Insert what is pasted", take_marked_paste);
  el_wset(editor, EL_BIND, L"\\e[200~", L"cria-paste", nullptr);
  marking_terminal_ = terminal;
  marking_descriptor = fileno(terminal);
  if (std::signal(SIGTERM, stop_marking_and_end) == SIG_IGN) std::signal(SIGTERM, SIG_IGN);
  std::fputs("\x1b[?2004h", terminal);
  std::fflush(terminal);
}

PasteHandler::~PasteHandler() {
  if (marking_terminal_ == nullptr) return;
  std::fwrite(kStopMarking.data(), 1, kStopMarking.size(), marking_terminal_);
  std::fflush(marking_terminal_);
  marking_descriptor = -1;
}

}  // namespace cria::cli
