#include "connectors/postgres/source_key_order.h"

#include <fmt/format.h>

#include <algorithm>

#include "connectors/postgres/connection.h"

namespace tailrace::postgres {
namespace {

// A type is named without its modifier: a cast to char or bit would cut the value to one.
constexpr const char* operators_query = R"(
SELECT format('OPERATOR(%s.%s)', o.oprnamespace::regnamespace, o.oprname), format_type($3, -1)
FROM (SELECT * FROM pg_index WHERE indrelid = $1 AND (indisreplident OR indisprimary) AND indisvalid
      ORDER BY indisreplident DESC LIMIT 1) i
JOIN pg_opclass c ON c.oid = i.indclass[$2::int]
JOIN pg_amop m ON m.amopfamily = c.opcfamily AND m.amoplefttype = c.opcintype AND m.amoprighttype = c.opcintype
JOIN pg_operator o ON o.oid = m.amopopr
WHERE c.opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree') AND m.amopstrategy IN (1, 3, 4, 5)
ORDER BY m.amopstrategy)";

}  // namespace

KeyOrder::KeyOrder(Connection& connection, const SourceTable& table, const TableSchema& schema,
                   const TypeCatalog& types) {
    for (const std::uint32_t column : schema.key) {
        const Attribute& attribute = *table.root().find(schema.columns[column].name);
        const Oid base = types.base_of(attribute.type, -1).oid;
        Part part{quote(attribute.name)};
        std::vector<std::string> operators;
        for (Fields row : connection.query(operators_query, {std::to_string(table.root().oid),
                                                             std::to_string(parts_.size()), std::to_string(base)})) {
            operators.push_back(row.text());
            part.type = row.text();
        }
        if (operators.size() != 4) {
            throw Error{ErrorKind::needs_person, "its key has no order, so it cannot be read in chunks",
                        "Give it a primary key with a B-tree index."};
        }
        if (base != attribute.type) part.column += "::" + part.type;
        parts_.push_back({part.column, part.type, operators[0], operators[1], operators[2], operators[3]});
    }
}

std::string KeyOrder::value(const KeyText& key, std::size_t part) const {
    return literal(key.at(part)) + "::" + parts_[part].type;
}

std::string KeyOrder::values(const KeyText& key) const {
    std::string list;
    for (std::size_t part = 0; part < parts_.size(); ++part) append_item(list, value(key, part));
    return list;
}

std::string KeyOrder::order_by() const {
    std::string list;
    for (const Part& part : parts_) append_item(list, fmt::format("scanned.{} USING {}", part.column, part.less));
    return list;
}

// A row comparison lets the index start at the very key, but takes one operator for all its columns.
std::string KeyOrder::after(const KeyText& key) const {
    const Part& first = parts_.front();
    if (std::ranges::all_of(parts_, [&](const Part& part) { return part.greater == first.greater; })) {
        std::string columns;
        for (const Part& part : parts_) append_item(columns, part.column);
        return fmt::format("({}) {} ({})", columns, first.greater, values(key));
    }
    std::string condition = "false";
    for (std::size_t i = parts_.size(); i-- > 0;) {
        const Part& part = parts_[i];
        condition = fmt::format("{0} {1} {3} AND ({0} {2} {3} OR {4})", part.column, part.at_least, part.greater,
                                value(key, i), condition);
    }
    return condition;
}

std::string KeyOrder::equals_columns_of(std::string_view relation) const {
    std::string condition;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
        append_item(condition,
                    fmt::format("scanned.{} {} {}.column{}", parts_[i].column, parts_[i].equal, relation, i + 2),
                    " AND ");
    }
    return condition;
}

}  // namespace tailrace::postgres
