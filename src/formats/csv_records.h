#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/input_file.h"

namespace tailrace::formats {

struct CsvDialect {
    char delimiter = ',';
    bool spaced = false;  // A space follows each delimiter.
};

struct CsvField {
    std::string_view text;
    bool quoted = false;
    bool indented = false;  // A space came before its quote.

    [[nodiscard]] bool is_null() const { return text.empty() && !quoted; }
    [[nodiscard]] bool is_blank() const { return !quoted && text.find_first_not_of(" \t") == std::string_view::npos; }
};

// Splits a file into records. Arrow's parser would not do: it counts rows, not lines, and takes a quote that is never
// closed, or is closed in the middle of a field, as if nothing were wrong.
class CsvRecords {
public:
    // Starts at `first_line`, whatever is above it.
    CsvRecords(std::shared_ptr<const InputFile> file, CsvDialect dialect, std::uint64_t first_line);

    // False at the end. Throws an Error for a record that is malformed.
    bool next();
    // These describe the record that next() found.
    [[nodiscard]] const std::vector<CsvField>& fields() const { return fields_; }
    [[nodiscard]] std::uint64_t line() const { return window_.line(); }
    [[nodiscard]] bool is_blank() const;
    [[nodiscard]] const InputFile& file() const { return window_.file(); }

private:
    // These return false if they need more of the file.
    bool split();
    bool take_quoted(std::string_view text, std::size_t& at);

    TextWindow window_;
    CsvDialect dialect_;
    std::size_t length_ = 0;  // Of the present record, with its line end.
    std::vector<CsvField> fields_;
    std::string unescaped_;
};

}  // namespace tailrace::formats
