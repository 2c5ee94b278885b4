#include "formats/input.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "formats/readers.h"

namespace tailrace {
namespace formats {
namespace {

using namespace std::string_view_literals;

// Files that people publish by mistake, which would otherwise fail as text in an unknown encoding.
void refuse_other_formats(const InputFile& file) {
    struct Known {
        std::string_view start;
        std::string_view what;
        const char* remedy;
    };
    constexpr const char* unpack = "Decompress it first, or pipe it in, as in: zcat FILE | tailrace publish TOPIC -";
    constexpr const char* save = "Save the sheet as CSV in UTF-8, or unpack the file, and publish that.";
    constexpr const char* convert = "Write its rows as CSV, JSON Lines or Parquet, and publish that.";
    static constexpr auto known =
        std::to_array<Known>({{"\x1F\x8B", "compressed with gzip", unpack},
                              {"\x28\xB5\x2F\xFD", "compressed with zstd", unpack},
                              {"\xFD\x37zXZ", "compressed with xz", unpack},
                              {"BZh91AY", "compressed with bzip2", unpack},
                              {"PK\x03\x04", "a workbook (xlsx, ods) or a zip archive", save},
                              {"\xD0\xCF\x11\xE0", "a workbook (xls)", save},
                              {"ARROW1\0"sv, "an Arrow file", convert},
                              {"Obj\x01", "an Avro file", convert},
                              {"SQLite format 3\0"sv, "a SQLite database", convert},
                              {"%PDF-", "a PDF document", convert},
                              {"<?xml", "XML", convert},
                              {"<!DOCTYPE", "a web page", convert},
                              {"```", "inside a Markdown code fence", "Remove the ``` lines."}});
    const std::string head = file.head(16);
    for (const Known& format : known) {
        if (!head.starts_with(format.start)) continue;
        throw Error{ErrorKind::usage, fmt::format("{} is {}", file.name(), format.what), format.remedy};
    }
}

bool is_parquet(const InputFile& file, std::string_view name) {
    const std::string head = file.head(5);
    // A header could start with those letters too, but not go on as a page or a footer does.
    if (head.starts_with("PAR1") && (head.size() == 4 || head[4] == 0x15 || head[4] == 0x26)) return true;
    return name.ends_with(".parquet");
}

bool is_json(const InputFile& file, std::string_view name) {
    if (name.ends_with(".json") || name.ends_with(".jsonl") || name.ends_with(".ndjson")) return true;
    std::string head = file.head(4096);
    std::erase_if(head, [](char letter) { return " \t\r\n"sv.contains(letter); });
    if (head.starts_with("{\"") || head.starts_with("[{")) return true;
    return !name.ends_with(".csv") && !name.ends_with(".tsv") && (head.starts_with('{') || head == "[]");
}

}  // namespace

void refuse_empty(const InputFile& file) {
    throw Error{ErrorKind::usage, fmt::format("{} is empty", file.name()), "Check the program that wrote it."};
}

}  // namespace formats

std::unique_ptr<RowStream> read_rows(const std::string& path, const InputOptions& options) {
    return open_rows(path, options)();
}

std::function<std::unique_ptr<RowStream>()> open_rows(const std::string& path, const InputOptions& options) {
    using formats::InputFile;
    std::shared_ptr<InputFile> file = InputFile::open(path);
    const std::string name = lower_case(path);
    if (file->size() == 0) formats::refuse_empty(*file);
    formats::refuse_other_formats(*file);
    if (options.format ? options.format == InputFormat::parquet : formats::is_parquet(*file, name)) {
        return [file] { return formats::read_parquet(file); };
    }
    file = InputFile::as_utf8(std::move(file), options.encoding);
    if (options.format ? options.format == InputFormat::json : formats::is_json(*file, name)) {
        return [file, options] { return formats::read_json(file, options); };
    }
    return [file, options] { return formats::read_csv(file, options); };
}

}  // namespace tailrace
