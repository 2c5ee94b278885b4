#include "connectors/duckdb/address.h"

#include "base/error.h"
#include "base/text.h"

namespace tailrace::duckdb {
namespace {

constexpr std::string_view scheme = "duckdb:";

std::filesystem::path real_path(const std::filesystem::path& path) {
    std::error_code unreadable;
    const std::filesystem::path real = std::filesystem::weakly_canonical(std::filesystem::absolute(path), unreadable);
    return unreadable ? std::filesystem::absolute(path).lexically_normal() : real;
}

}  // namespace

bool Address::recognises(std::string_view text) {
    return text.starts_with(scheme) || (text.ends_with(".duckdb") && !text.contains("://"));
}

Address::Address(std::string_view text) {
    if (text.starts_with(scheme)) text.remove_prefix(scheme.size());
    if (text.starts_with("///")) text.remove_prefix(2);
    typed_ = text;
    if (!typed_.has_filename() || text.starts_with("//") || text.starts_with("~/") || text.contains(':') ||
        text.contains('?')) {
        throw Error{ErrorKind::usage, "a DuckDB address must be the path of a local file",
                    "Write it as duckdb:PATH, with no ~, colon or question mark in the path."};
    }
    path_ = real_path(typed_);
}

std::string Address::database() const {
    const std::string file = path_.filename().string();
    const std::size_t start = std::min(file.find_first_not_of('.'), file.size() - 1);
    const std::string name = file.substr(start, file.find('.', start + 1) - start);
    const std::string lower = lower_case(name);
    const bool is_taken = lower == "main" || lower == "temp" || lower == "system" || lower == "memory";
    return is_taken ? name + "_db" : name;
}

std::string Address::anchored_at(const std::filesystem::path& folder) const {
    return std::string(scheme) + (folder.empty() ? path_ : real_path(folder / typed_)).string();
}

}  // namespace tailrace::duckdb
