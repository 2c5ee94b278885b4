#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "change/batch.h"
#include "pipeline/shape.h"
#include "pipeline/sink.h"

// A split sink runs as several ordinary ones, its parts. Each takes some tables whole, and if the sink is split by key,
// a share of the rows of others. Targets hold rows by these rules, so none of them may ever change.
namespace tailrace {

inline constexpr unsigned most_parts = 32;

// "by key into 4"
std::string describe_split(const Share& share);

// The feed as a part's target knows it: another log of another source, so with a checkpoint and claims of its own.
Feed feed_of_part(Feed feed, const Share& share);
// Gives `whole` that feed in each call. Its checkpoints come back under that log's id.
std::unique_ptr<Sink> as_part(std::unique_ptr<Sink> whole, const Share& share);

[[nodiscard]] bool is_split(const Shapes& shapes);
// As Shapes::find(), but null too for another part's table. For a share of its rows, `owns` says which, in Postgres's
// SQL. Only one part could remember an entry, so a split sink goes by names alone.
ShapePtr find_shape(const Shapes& shapes, const TableSchema& table, std::string_view remembered = {});
// Throws if a split sink would take a renamed table through another entry than a whole one would.
void expect_entry_after_rename(const Shapes& shapes, const TableName& before, const TableName& after);

// True for an `owns` that find_shape() has made.
bool is_key_share(std::string_view owns);
// The columns of the key that decide a row's part.
std::vector<std::uint32_t> split_columns(const TableSchema& table);
// One cell's term. A row's part is 1 more than the sum of its terms, modulo the number of parts.
unsigned split_term(ValueKind kind, const Cell& cell);

// One who has claimed a target's table, or is about to.
struct Claimant {
    std::string_view source_identity;
    std::string_view owns;
};

// Why a part cannot write to the table beside `theirs`. It is passing if that is a part which has yet to leave it.
std::optional<Problem> conflict_with_part(const TableName& table, const Claimant& ours, const Claimant& theirs);

}  // namespace tailrace
