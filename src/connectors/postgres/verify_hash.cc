// Cells are hashed as the text that Postgres prints for them under our pinned settings. That text is exact where `=` is
// not (1.0 and 1.00, 0 and -0), exists for types that have no `=`, and is the same in every version.
#include "connectors/postgres/verify_hash.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace tailrace::postgres {
namespace {

// Each nests the expression once more, and the server's stack is small.
constexpr std::size_t most_cells_chained = 100;

// bytea, bigint, smallint, integer, text, varchar, date, both timestamps, numeric, uuid and jsonb. The casts of some
// other types do not give their printed form: a char(n) loses its spaces.
constexpr std::array<Oid, 12> printed_by_cast{17, 20, 21, 23, 25, 1043, 1082, 1114, 1184, 1700, 2950, 3802};

std::string printed(const HashedCell& cell) {
    if (std::ranges::contains(printed_by_cast, cell.base_type)) return cell.name + "::text";
    return fmt::format("CASE WHEN num_nulls({0}) = 0 THEN concat({0}) END", cell.name);
}

// Each cell's hash seeds the next, which takes half the time of printing the row. The seed, which is new to the data,
// also stands for NULL.
std::string native_hash_of(std::span<const HashedCell> cells, std::uint64_t seed) {
    const std::size_t chained = std::min(cells.size(), most_cells_chained);
    std::string hash = fmt::format("{}::bigint", seed);
    for (const HashedCell& cell : cells.first(chained))
        hash = fmt::format(R"(hashtextextended(coalesce({}, '{}') COLLATE "C", {}))", printed(cell), seed, hash);
    if (chained == cells.size()) return hash;
    return fmt::format(R"(hashtextextended(ROW({})::text COLLATE "C", {}))", names_of(cells.subspan(chained)), hash);
}

}  // namespace

std::string hash_of(std::span<const HashedCell> cells, const Hashing& hashing) {
    if (hashing.native) return native_hash_of(cells, hashing.seed);
    return fmt::format(
        "('x' || encode(substr(sha256(convert_to('{}' || ROW({})::text, 'UTF8')), 1, 8), 'hex'))::bit(64)::bigint",
        hashing.seed, names_of(cells));
}

std::string names_of(std::span<const HashedCell> cells) {
    std::string names;
    for (const HashedCell& cell : cells) append_item(names, cell.name);
    return names;
}

}  // namespace tailrace::postgres
