#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "change/rows.h"

namespace tailrace::formats {

// Text is longer than the values it spells, so a row's text may pass the limit for a row by this much.
inline constexpr std::size_t max_row_text_bytes = 2 * max_row_bytes;

// Bytes that can be read more than once, and whose length is fixed.
class InputFile {
public:
    // "-" is standard input. What is not a regular file is first copied to one that has no name.
    static std::shared_ptr<InputFile> open(const std::string& path);
    // The same text in UTF-8, without a byte-order mark. With no `encoding`, only the forms of Unicode are recognised.
    static std::shared_ptr<InputFile> as_utf8(std::shared_ptr<InputFile> file, std::string encoding);

    // Owns the descriptor.
    InputFile(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}
    InputFile(const InputFile&) = delete;
    InputFile& operator=(const InputFile&) = delete;
    ~InputFile();

    // As messages call it.
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }
    // Fills `into`, falling short only at the end. Returns the bytes read.
    [[nodiscard]] std::size_t read_at(std::uint64_t position, std::span<char> into) const;
    [[nodiscard]] std::string head(std::size_t bytes) const;

    // Throws a usage Error that names the place.
    [[noreturn]] void refuse(std::uint64_t line, std::string_view problem, std::string remedy) const;
    // Refuses `text`, which starts on `line`, unless it is UTF-8.
    void require_utf8(std::uint64_t line, std::string_view text) const;

private:
    static std::shared_ptr<InputFile> temporary(std::string name);
    static std::shared_ptr<InputFile> spool(const InputFile& pipe);
    static std::shared_ptr<InputFile> convert(const InputFile& file, const std::string& encoding);
    void append(std::string_view bytes);

    int descriptor_;
    std::string name_;
    std::uint64_t start_ = 0;
    std::uint64_t size_ = 0;
};

// The part of a text file that is being parsed.
class TextWindow {
public:
    explicit TextWindow(std::shared_ptr<const InputFile> file) : file_(std::move(file)) {}

    [[nodiscard]] const InputFile& file() const { return *file_; }
    // What has been read and not yet passed. Valid until widen().
    [[nodiscard]] std::string_view text() const { return std::string_view{bytes_}.substr(passed_); }
    [[nodiscard]] bool reaches_the_end() const { return position_ == file_->size(); }
    // That of the start of text(), from 1.
    [[nodiscard]] std::uint64_t line() const { return line_; }

    // Reads more, unless the file has ended. Refuses to hold more than one row may take.
    bool widen();
    void pass(std::size_t bytes);
    // Passes the LF of a CR LF whose CR has been passed.
    void finish_line_end() { pass(last_passed_ == '\r' && text().starts_with('\n') ? 1 : 0); }

private:
    std::shared_ptr<const InputFile> file_;
    std::string bytes_;
    std::size_t passed_ = 0;
    std::uint64_t position_ = 0;
    std::uint64_t line_ = 1;
    char last_passed_ = 0;
};

// The start of a value, in quotes and fit for a message.
std::string excerpt(std::string_view value);

}  // namespace tailrace::formats
