#include "tools/cli/batch/output.h"

#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "tools/console/console.h"

namespace cria::cli {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_write(const fs::path& path) {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot write " + path.string());
}

std::FILE* open_to_append(const fs::path& path) {
  std::FILE* file = std::fopen(path.c_str(), "ae");
  if (file == nullptr) fail_to_write(path);
  return file;
}

void append_line(std::FILE* file, const fs::path& path, const std::string& json) {
  const std::string line = json + '\n';
  if (std::fwrite(line.data(), 1, line.size(), file) < line.size() || std::fflush(file) != 0) {
    fail_to_write(path);
  }
}

[[noreturn]] void refuse_to_resume(const fs::path& path, const std::string& cause) {
  throw Error(ErrorCode::invalid_request,
              fmt::format("cannot resume into {}: {}; go back to the earlier input and flags, give "
                          "--output another file, or remove that one",
                          path.string(), cause));
}

std::string describe_id(const std::string& id) {
  return id.empty() ? "no id" : fmt::format("the id {:.80}", id);
}

}  // namespace

BatchOutput::BatchOutput(const std::string& path) {
  if (path == "-") return;
  path_ = path;
  open_locked();
  if (!fs::is_regular_file(path_)) return;
  // A link stays one.
  if (fs::is_symlink(path_)) path_ = fs::canonical(path_);
  if (fs::file_size(path_) == 0) {
    // The user has removed the file to start again.
    fs::remove(next_version());
    return;
  }
  if (fs::exists(next_version())) {
    replace_with_next_version();
    open_locked();
  }
  for (SavedResults all(path_); const std::optional<SavedResult> result = all.next();) {
    if (result->is_finished) ++finished_before_;
  }
  earlier_.emplace(path_);
  next_version_.reset(open_to_append(next_version()));
  fs::permissions(next_version(), fs::status(path_).permissions());
}

BatchOutput::~BatchOutput() {
  std::error_code ignored;
  if (next_version_ && !has_new_answer_) fs::remove(next_version(), ignored);
}

void BatchOutput::open_locked() {
  file_.reset(open_to_append(path_));
  // A file system without locks is no reason to stop.
  if (fs::is_regular_file(path_) && flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 &&
      errno == EWOULDBLOCK) {
    throw Error(ErrorCode::invalid_request, "another batch is writing " + path_.string());
  }
}

fs::path BatchOutput::next_version() const { return path_.string() + ".cria-resuming"; }

std::optional<Answer> BatchOutput::earlier_answer(const RequestLine& request, size_t line_number,
                                                  const std::string& digest) {
  std::optional<SavedResult> result = earlier_ ? earlier_->next() : std::nullopt;
  if (!result) return std::nullopt;
  // A line that was malformed gave no id, and may have been mended since.
  if (!result->is_finished && result->id.empty()) return std::nullopt;
  if (result->id != request.id || result->is_openai != request.is_openai) {
    refuse_to_resume(path_,
                     fmt::format("line {} of the input has {}, and the result in its place {}",
                                 line_number, describe_id(request.id),
                                 result->id == request.id ? "is in the other format"
                                                          : "has " + describe_id(result->id)));
  }
  if (!result->is_finished) return std::nullopt;
  if (result->digest != digest) {
    refuse_to_resume(
        path_, fmt::format("the result for line {} of the input {}", line_number,
                           result->digest.empty() ? "has no digest, so --output did not write it"
                                                  : "came from another request, model or flags"));
  }
  return Answer{.json = std::move(result->json), .is_kept = true};
}

void BatchOutput::require_no_more() {
  if (earlier_ && earlier_->next()) {
    refuse_to_resume(path_, "it has more results than the input has requests");
  }
}

void BatchOutput::write(const Answer& answer) {
  if (!file_) return console::print(answer.json + "\n");
  has_new_answer_ = has_new_answer_ || !answer.is_kept;
  append_line(next_version_ ? next_version_.get() : file_.get(), path_, answer.json);
}

void BatchOutput::finish() {
  if (!next_version_) return;
  next_version_.reset();
  if (has_new_answer_) {
    replace_with_next_version();
  } else {
    fs::remove(next_version());
  }
}

void BatchOutput::replace_with_next_version() const {
  const fs::path next = next_version();
  SavedResults older(path_);
  std::uintmax_t whole_bytes = 0;
  for (SavedResults newer(next); const std::optional<SavedResult> result = newer.next();) {
    whole_bytes += result->json.size() + 1;
    older.next();
  }
  // The last newline is written again, since it alone may be what was cut off.
  fs::resize_file(next, whole_bytes > 0 ? whole_bytes - 1 : 0);
  const File file(open_to_append(next), std::fclose);
  if (whole_bytes > 0) append_line(file.get(), next, "");
  while (const std::optional<SavedResult> result = older.next()) {
    append_line(file.get(), next, result->json);
  }
  if (fsync(fileno(file.get())) != 0) fail_to_write(next);
  fs::rename(next, path_);
}

}  // namespace cria::cli
