#include "connectors/postgres/sink_layout.h"

#include <algorithm>

#include "base/encoding.h"

namespace tailrace::postgres {
namespace {

constexpr std::uint64_t layout_format = 1;

}  // namespace

const Layout::Place* Layout::find(ColumnId id) const {
    const auto found = std::ranges::find(places, id, &Place::id);
    return found != places.end() ? &*found : nullptr;
}

const TargetColumn* Layout::locate(const TargetTable& target, ColumnId id, std::string_view name) const {
    const auto is_at = [&](const Place& place, const TargetColumn& column) {
        return table == target.oid ? place.number == column.number : place.name == column.name;
    };
    const TargetColumn* named = target.find(name);
    const bool is_taken =
        named != nullptr && std::ranges::any_of(places, [&](const Place& any) { return is_at(any, *named); });
    if (const Place* place = find(id)) {
        if (named != nullptr && (is_at(*place, *named) || (name == place->name && !is_taken))) return named;
        const TargetColumn* old = target.find(place->name);
        if (old != nullptr && (is_at(*place, *old) || (named == nullptr && !name.empty()))) return old;
        const auto renamed = std::ranges::find(target.columns, place->number, &TargetColumn::number);
        if (table == target.oid && renamed != target.columns.end() && !name.empty()) return &*renamed;
    }
    return is_taken ? nullptr : named;
}

Layout layout_of(const TableSchema& schema, const TargetTable& table) {
    Layout layout{.table = table.oid};
    const auto add = [&](ColumnId id, const std::string& name) {
        if (const TargetColumn* found = table.find(name)) layout.places.push_back({id, name, found->number});
    };
    for (const Column& column : schema.columns) add(column.id, column.name);
    for (const ComputedColumn& column : schema.computed) add(column.id, column.name);
    return layout;
}

bool has_column(const TableSchema& schema, ColumnId id) {
    return std::ranges::contains(schema.columns, id, &Column::id) ||
           std::ranges::contains(schema.computed, id, &ComputedColumn::id);
}

std::vector<std::string> names_at_target(const TableSchema& schema, const Layout& layout, const TargetTable& table) {
    std::vector<std::string> names;
    for (const Column& column : schema.columns) {
        const bool behind = layout.lag == Layout::Lag::behind;
        const TargetColumn* found = behind ? layout.locate(table, column.id, column.name) : nullptr;
        const bool needed = !behind || std::ranges::contains(schema.key, names.size());
        if (found != nullptr) {
            names.push_back(found->name);
        } else {
            names.push_back(needed ? column.name : "");
        }
    }
    return names;
}

TableSchema as_at_target(const TableSchema& schema, const Layout& layout, const TargetTable& table) {
    TableSchema seen = schema;
    seen.name = table.name;
    if (layout.lag != Layout::Lag::behind) return seen;
    seen.columns.clear();
    seen.computed.clear();
    const std::vector<std::string> names = names_at_target(schema, layout, table);
    for (std::size_t index = 0; index < names.size(); ++index) {
        if (names[index].empty()) continue;
        for (std::size_t part = 0; part < schema.key.size(); ++part) {
            if (schema.key[part] == index) seen.key[part] = static_cast<std::uint32_t>(seen.columns.size());
        }
        seen.columns.push_back(schema.columns[index]);
        seen.columns.back().name = names[index];
    }
    return seen;
}

std::string encode_layout(const Layout& layout) {
    Buffer bytes;
    Encoder out{bytes};
    out.number(layout_format);
    out.number(layout.table);
    out.number(layout.lag);
    out.number(layout.places.size());
    for (const Layout::Place& place : layout.places) {
        out.number(place.id);
        out.string(place.name);
        out.number(place.number);
    }
    return std::string(bytes.view());
}

Layout decode_layout(std::string_view bytes) {
    Decoder in{bytes};
    in.expect_version(layout_format, "the target's record of a table");
    Layout layout{.table = in.number<Oid>()};
    layout.lag = in.choice(Layout::Lag::catching_up);
    for (auto left = in.count(); left > 0; --left)
        layout.places.push_back({in.number<ColumnId>(), in.string(), in.number<int>()});
    return layout;
}

}  // namespace tailrace::postgres
