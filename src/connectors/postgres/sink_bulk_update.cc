#include "connectors/postgres/sink_bulk_update.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "connectors/postgres/sink_input.h"

namespace tailrace::postgres {
namespace {

constexpr std::size_t fewest_in_bulk = 200;

// Orders keys as the index does, or for a UUID nearly so.
std::int64_t rank_of(ValueKind kind, const Cell& key) {
    if (kind == ValueKind::int32) return load<std::int32_t>(key.bytes.data());
    if (kind == ValueKind::int64) return load<std::int64_t>(key.bytes.data());
    return static_cast<std::int64_t>(std::byteswap(load<std::uint64_t>(key.bytes.data())) >> 1U);
}

}  // namespace

bool suits_bulk_update(const Destination& to, std::span<const RowUpdate> updates) {
    if (updates.size() < fewest_in_bulk || updates[0].key_changed || to.schema->key.size() != 1) return false;
    if (to.table.kind != 'r' || to.table.notices_order() || to.table.row_security || !to.schema->tenure.owns.empty())
        return false;
    const std::uint32_t key = to.schema->key[0];
    const ValueKind kind = to.schema->columns[key].type.kind;
    return (kind == ValueKind::int32 || kind == ValueKind::int64 || kind == ValueKind::uuid) &&
           to.columns[key].leads_index && to.columns[key].base_type == native_type(kind).oid &&
           std::ranges::all_of(updates,
                               [&](const RowUpdate& each) { return each.origin[key].state == CellState::value; });
}

void sort_by_key(const Destination& to, std::vector<RowUpdate>& updates) {
    const std::uint32_t key = to.schema->key[0];
    const ValueKind kind = to.schema->columns[key].type.kind;
    std::vector<std::pair<std::int64_t, std::size_t>> ranks;
    ranks.reserve(updates.size());
    for (const RowUpdate& update : updates) ranks.emplace_back(rank_of(kind, update.origin[key]), ranks.size());
    if (std::ranges::is_sorted(ranks)) return;
    std::ranges::sort(ranks);
    std::vector<RowUpdate> sorted;
    sorted.reserve(updates.size());
    for (const auto& [rank, index] : ranks) sorted.push_back(updates[index]);
    updates = std::move(sorted);
}

Statement update_in_bulk(const Destination& to, std::span<const RowUpdate> updates) {
    if (updates.size() == 1) return update_rows(to, updates);
    const std::uint32_t key = to.schema->key[0];
    Input input{to, updates.size(), 0};
    const std::string value = input.add(key, [&](std::size_t i) { return updates[i].origin; });
    return update_matching(to, updates, input,
                           fmt::format("t.{0} = ANY($1::{1}[]) AND t.{0} = {2}", quote(to.columns[key].name),
                                       native_type(to.schema->columns[key].type.kind).name, value));
}

}  // namespace tailrace::postgres
