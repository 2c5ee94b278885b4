#include "connectors/postgres/source_passing_schema.h"

#include <algorithm>

#include "connectors/postgres/connection.h"
#include "connectors/postgres/value_output.h"

namespace tailrace::postgres {
namespace {

// Past every attribute number.
constexpr std::uint32_t first_passing_id = 1U << 16U;

constexpr const char* type_names_query = R"(
SELECT format_type(type, modifier) FROM ROWS FROM (unnest($1::oid[]), unnest($2::int[])) WITH ORDINALITY c (type, modifier, place)
ORDER BY place)";

}  // namespace

SchemaPtr passing_schema(Connection& connection, const TableSchema& known, const RelationMessage& message) {
    std::vector<Oid> types;
    std::string modifiers;
    for (const auto& sent : message.columns) {
        types.push_back(sent.type);
        append_item(modifiers, std::to_string(sent.modifier));
    }
    TableSchema schema{
        .id = known.id, .version = known.version, .name = known.name, .inserts_only = known.inserts_only};
    for (Fields row : connection.query(type_names_query, {oid_array(types), "{" + modifiers + "}"})) {
        const auto place = static_cast<std::uint32_t>(schema.columns.size());
        const RelationMessage::Column& sent = message.columns.at(place);
        const auto namesake = std::ranges::find(known.columns, sent.name, &Column::name);
        const ColumnId id = namesake != known.columns.end() ? namesake->id : ColumnId{first_passing_id + place};
        schema.columns.push_back({id, sent.name, value_type_of(sent.type, sent.modifier), row.text()});
    }
    std::ranges::sort(schema.columns, {}, &Column::id);
    for (const auto& sent : message.columns) {
        if (!sent.in_identity || message.identity == 'f' || known.inserts_only) continue;
        const auto column = std::ranges::find(schema.columns, sent.name, &Column::name);
        schema.key.push_back(static_cast<std::uint32_t>(column - schema.columns.begin()));
        schema.key_kind = KeyKind::strict;
    }
    schema.whole_rows = schema.key.empty();
    return std::make_shared<const TableSchema>(std::move(schema));
}

}  // namespace tailrace::postgres
