#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "change/schema.h"

namespace tailrace {

// A table's name as SQL would read it, in which an unquoted * stands for any text.
class TablePattern {
public:
    // Patterns separated by commas. Bad syntax is a usage Error.
    static std::vector<TablePattern> parse_list(std::string_view text);

    // A pattern without a schema is in `default_schema`, except that a lone * is everywhere.
    [[nodiscard]] bool matches(const TableName& name, std::string_view default_schema) const;
    // True if it has no wildcard, and so names one table outright.
    [[nodiscard]] bool is_exact() const { return schema_.size() <= 1 && table_.size() == 1; }
    [[nodiscard]] bool has_schema() const { return !schema_.empty(); }
    [[nodiscard]] const std::string& text() const { return text_; }

private:
    using Glob = std::vector<std::string>;  // The literal text between wildcards.

    Glob schema_;
    Glob table_;
    std::string text_;
};

struct TableFilter {
    std::vector<TablePattern> include;  // None: every table.
    std::vector<TablePattern> exclude;

    [[nodiscard]] bool selects(const TableName& name, std::string_view default_schema) const;
    [[nodiscard]] bool names_outright(const TableName& name, std::string_view default_schema) const;
};

}  // namespace tailrace
