#pragma once

#include <string>
#include <vector>

#include "change/mark.h"
#include "connectors/postgres/source_catalog.h"

namespace tailrace::postgres {

// Writes SQL that compares a table's keys as the key's own index does. The operators are named in full: with our
// search_path a plain `>` on an extension's type, such as citext, would mean something else, and a scan would skip
// rows.
class KeyOrder {
public:
    KeyOrder(Connection& connection, const SourceTable& table, const TableSchema& schema, const TypeCatalog& types);

    [[nodiscard]] std::string order_by() const;
    [[nodiscard]] std::string after(const KeyText& key) const;
    // The key's cells as typed constants, with commas between.
    [[nodiscard]] std::string values(const KeyText& key) const;
    // True where the key equals `relation`.column2, `relation`.column3, ..
    [[nodiscard]] std::string equals_columns_of(std::string_view relation) const;

private:
    struct Part {
        std::string column;  // With a cast, if it is of a domain.
        std::string type;
        std::string less;
        std::string equal;
        std::string at_least;
        std::string greater;
    };

    [[nodiscard]] std::string value(const KeyText& key, std::size_t part) const;

    std::vector<Part> parts_;
};

}  // namespace tailrace::postgres
