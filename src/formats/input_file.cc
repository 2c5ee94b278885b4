#include "formats/input_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>
#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "formats/value.h"

namespace tailrace::formats {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t chunk_bytes = std::size_t{256} << 10U;
constexpr const char* encoding_remedy = "Save the file as UTF-8, or name its encoding, as in --encoding windows-1252.";

std::uint64_t count_line_ends(std::string_view text, char previous = 0) {
    std::uint64_t count = 0;
    for (const char letter : text) {
        count += letter == '\r' || (letter == '\n' && previous != '\r') ? 1 : 0;
        previous = letter;
    }
    return count;
}

std::size_t utf8_prefix(std::string_view text) {
    std::size_t at = 0;
    while (at < text.size()) {
        const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data() + at);
        utf8proc_int32_t code = 0;
        const auto length = *bytes < 0x80 ? 1 : utf8proc_iterate(bytes, std::ssize(text.substr(at)), &code);
        if (length < 0) break;
        at += static_cast<std::size_t>(length);
    }
    return at;
}

std::string encoding_by_mark(std::string_view head) {
    if (head.starts_with("\xEF\xBB\xBF")) return "UTF-8";
    if (head.starts_with("\xFF\xFE\0\0"sv)) return "UTF-32LE";
    if (head.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32BE";
    if (head.starts_with("\xFF\xFE")) return "UTF-16LE";
    return head.starts_with("\xFE\xFF") ? "UTF-16BE" : "";
}

// Delimiters, digits and line ends are ASCII, so in UTF-16 many of the bytes on one side are zero.
std::string encoding_by_zeros(std::string_view head) {
    std::size_t zeros[2] = {};
    for (std::size_t i = 0; i < head.size(); ++i) zeros[i % 2] += head[i] == 0 ? 1U : 0U;
    const std::size_t most = std::max(zeros[0], zeros[1]);
    if (most < 2 || most * 16 < head.size() || std::min(zeros[0], zeros[1]) * 4 > most) return "UTF-8";
    return zeros[1] > zeros[0] ? "UTF-16LE" : "UTF-16BE";
}

}  // namespace

InputFile::~InputFile() { ::close(descriptor_); }

std::shared_ptr<InputFile> InputFile::open(const std::string& path) {
    const bool standard = path == "-";
    const int descriptor = standard ? ::fcntl(0, F_DUPFD_CLOEXEC, 3) : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    const std::string name = standard ? "standard input" : path;
    const auto unreadable = [&](int cause) {
        return Error{ErrorKind::usage, fmt::format("cannot read {}: {}", name, std::strerror(cause)),
                     "Name a CSV, JSON Lines or Parquet file that you may read, or - for standard input."};
    };
    if (descriptor < 0) throw unreadable(errno);
    auto file = std::make_shared<InputFile>(descriptor, name);
    struct stat status{};
    if (::fstat(descriptor, &status) != 0) throw unreadable(errno);
    if (S_ISDIR(status.st_mode)) throw unreadable(EISDIR);
    if (!S_ISREG(status.st_mode) || status.st_size == 0) return spool(*file);
    // The shell may have read a part of standard input already.
    file->start_ = static_cast<std::uint64_t>(std::clamp<off_t>(::lseek(descriptor, 0, SEEK_CUR), 0, status.st_size));
    file->size_ = static_cast<std::uint64_t>(status.st_size) - file->start_;
    return file;
}

std::shared_ptr<InputFile> InputFile::temporary(std::string name) {
    const char* chosen = std::getenv("TMPDIR");
    const std::string directory = chosen != nullptr && *chosen != 0 ? chosen : "/tmp";
    std::string path = directory + "/tailrace-input-XXXXXX";
    const int descriptor = ::mkostemp(path.data(), O_CLOEXEC);
    if (descriptor < 0) throw file_error("make a temporary file in", directory, errno);
    ::unlink(path.c_str());
    return std::make_shared<InputFile>(descriptor, std::move(name));
}

std::shared_ptr<InputFile> InputFile::spool(const InputFile& pipe) {
    auto copy = temporary(pipe.name_);
    std::string chunk(chunk_bytes, 0);
    std::uint64_t line = 1;
    std::size_t unbroken_bytes = 0;
    for (;;) {
        const ssize_t count = ::read(pipe.descriptor_, chunk.data(), chunk.size());
        if (count == 0) return copy;
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) throw file_error("read", pipe.name_, errno);
        const std::string_view bytes{chunk.data(), static_cast<std::size_t>(count)};
        copy->append(bytes);
        // An endless line would otherwise fill the disk before anything looked at it.
        line += static_cast<std::uint64_t>(std::ranges::count(bytes, '\n'));
        const bool broken = bytes.contains('\n') || bytes.contains('\r') || bytes.contains('}');
        unbroken_bytes = broken ? 0 : unbroken_bytes + bytes.size();
        if (unbroken_bytes > 2 * max_row_text_bytes && copy->head(4) != "PAR1") too_large().refuse(*copy, line);
    }
}

void InputFile::append(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) throw file_error("write a temporary copy of", name_, errno);
        bytes.remove_prefix(static_cast<std::size_t>(count));
        size_ += static_cast<std::uint64_t>(count);
    }
}

std::shared_ptr<InputFile> InputFile::as_utf8(std::shared_ptr<InputFile> file, std::string encoding) {
    const std::string head = file->head(4096);
    if (std::string marked = encoding_by_mark(head); !marked.empty()) encoding = std::move(marked);
    if (encoding.empty()) encoding = encoding_by_zeros(head);
    if (encoding != "UTF-8") file = convert(*file, encoding);
    if (encoding_by_mark(file->head(3)) == "UTF-8") {
        file->start_ += 3;
        file->size_ -= 3;
    }
    return file;
}

std::shared_ptr<InputFile> InputFile::convert(const InputFile& file, const std::string& encoding) {
    // With a suffix such as //IGNORE, iconv would drop or replace what it cannot convert.
    iconv_t opened = iconv_open("UTF-8", encoding.contains('/') ? "?" : encoding.c_str());
    if (reinterpret_cast<std::intptr_t>(opened) == -1) {
        throw Error{ErrorKind::usage, fmt::format("{} is not a known encoding", excerpt(encoding)),
                    "Give a name such as windows-1252, latin1, shift_jis or utf-16le."};
    }
    const std::unique_ptr<void, int (*)(iconv_t)> converter{opened, iconv_close};
    auto copy = temporary(file.name_);
    std::string from(chunk_bytes, 0);
    std::string to(chunk_bytes, 0);
    std::uint64_t line = 1;
    for (std::uint64_t position = 0;;) {
        std::size_t unread = file.read_at(position, from);
        const bool ended = unread == 0;
        std::size_t room = to.size();
        char* in = from.data();
        char* out = to.data();
        iconv(converter.get(), ended ? nullptr : &in, &unread, &out, &room);
        const std::string_view converted{to.data(), out};
        copy->append(converted);
        if (ended) return copy;
        line += static_cast<std::uint64_t>(std::ranges::count(converted, '\n'));
        // It stops at a character that is cut off or invalid. Read again from there, only an invalid one stops it.
        if (in == from.data()) file.refuse(line, fmt::format("the text is not valid {}", encoding), encoding_remedy);
        position += static_cast<std::uint64_t>(in - from.data());
    }
}

std::size_t InputFile::read_at(std::uint64_t position, std::span<char> into) const {
    const std::size_t wanted = std::min<std::uint64_t>(into.size(), size_ - std::min(size_, position));
    for (std::size_t done = 0; done < wanted;) {
        const ssize_t count =
            ::pread(descriptor_, into.data() + done, wanted - done, static_cast<off_t>(start_ + position + done));
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) throw file_error("read", name_, errno);
        if (count == 0) {
            throw Error{ErrorKind::needs_person, fmt::format("{} became shorter while it was being read", name_),
                        "Try again once it has been written."};
        }
        done += static_cast<std::size_t>(count);
    }
    return wanted;
}

std::string InputFile::head(std::size_t bytes) const {
    std::string start(bytes, 0);
    start.resize(read_at(0, start));
    return start;
}

void InputFile::refuse(std::uint64_t line, std::string_view problem, std::string remedy) const {
    throw Error{ErrorKind::usage, fmt::format("{}, line {}: {}", name_, line, problem), std::move(remedy)};
}

void InputFile::require_utf8(std::uint64_t line, std::string_view text) const {
    const std::size_t valid = utf8_prefix(text);
    if (valid == text.size()) return;
    refuse(line + count_line_ends(text.substr(0, valid)),
           fmt::format("the text is not valid UTF-8 at {}", excerpt(text.substr(valid))), encoding_remedy);
}

bool TextWindow::widen() {
    if (reaches_the_end()) return false;
    bytes_.erase(0, std::exchange(passed_, 0));
    const std::size_t held = bytes_.size();
    if (held > max_row_text_bytes) too_large().refuse(*file_, line_);
    // Doubling keeps the cost of parsing a long row again in proportion to its length.
    const std::size_t wanted = std::min(std::max(held, chunk_bytes), max_row_text_bytes + 1 - held);
    bytes_.resize(held + std::min<std::uint64_t>(wanted, file_->size() - position_));
    position_ += file_->read_at(position_, std::span{bytes_}.subspan(held));
    return true;
}

void TextWindow::pass(std::size_t bytes) {
    if (bytes == 0) return;
    line_ += count_line_ends(text().substr(0, bytes), last_passed_);
    passed_ += bytes;
    last_passed_ = bytes_[passed_ - 1];
}

std::string excerpt(std::string_view value) {
    std::size_t length = std::min<std::size_t>(value.size(), 60);
    while (length > 56 && length < value.size() && (value[length] & 0xC0) == 0x80) --length;
    std::string escaped = fmt::format("{:?}", value.substr(0, length));
    escaped = escaped.substr(1, escaped.size() - 2);
    for (std::size_t at = 0; (at = escaped.find("\\\"", at)) != std::string::npos;) escaped.erase(at++, 1);
    return fmt::format("'{}{}'", escaped, length < value.size() ? "..." : "");
}

}  // namespace tailrace::formats
