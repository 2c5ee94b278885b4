#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tailrace::duckdb {

// duckdb:PATH, or a path that ends in .duckdb.
class Address {
public:
    static bool recognises(std::string_view text);
    explicit Address(std::string_view text);

    // Absolute, with links followed, so that one file has one path.
    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] std::string label() const { return anchored_at({}); }
    // What DuckDB calls the file's database.
    [[nodiscard]] std::string database() const;
    [[nodiscard]] std::string anchored_at(const std::filesystem::path& folder) const;

private:
    std::filesystem::path typed_;
    std::filesystem::path path_;
};

}  // namespace tailrace::duckdb
