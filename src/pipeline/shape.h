#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "pipeline/dedupe.h"
#include "pipeline/share.h"
#include "pipeline/table_filter.h"

namespace tailrace {

// What a table without a schema is taken to be in.
inline constexpr std::string_view usual_schema = "public";

// One entry of a sink's `tables`: which tables it is about, and what they look like at the target.
struct TableShape {
    enum class Deletes : std::uint8_t { apply, ignore, soft };
    enum class Mode : std::uint8_t { mirror, changelog, history };
    using Pairs = std::vector<std::pair<std::string, std::string>>;

    std::string source;  // Empty: any.
    TablePattern tables;
    bool may_be_of_another_source = false;

    std::optional<TablePattern> as;
    std::vector<std::string> key;
    std::vector<std::string> columns;  // None: all.
    bool common_columns = false;
    std::vector<std::string> as_text;
    Pairs rename;
    Pairs set;
    std::string where;
    Deletes deletes = Deletes::apply;
    Mode mode = Mode::mirror;
    std::string owns;
    std::vector<std::string> partition_by;
    Dedupe dedupe;
    bool dedupes_rows = false;  // What `dedupe` leaves out are rows of a target's table, and not events.
    bool is_implied = false;    // The only entry of a sink that has no `tables`. It has nothing but `dedupe`.
    Share share;                // The same in every entry of a sink.

    // The rest is for connector files, whose entries are about topics and whatever fields their records have.
    std::vector<std::string> without;
    Pairs replace;  // As `set`, for a column that is there.
    // A name that the table lacks is passed over, and the key's columns are taken whether or not they are listed.
    bool is_lenient = false;
    std::string fault;  // Why the table cannot be shaped as was asked.
    // If set, all else is ignored. Gives the entry for one table, or null to leave it out. Called from any thread.
    std::function<std::shared_ptr<const TableShape>(const TableName&)> derive;

    // As the user wrote it.
    [[nodiscard]] std::string name() const { return source.empty() ? tables.text() : source + "." + tables.text(); }
    // Equal for two that make the same of a table. Zero if that is the table as it is.
    [[nodiscard]] std::uint64_t digest() const;
};

using ShapePtr = std::shared_ptr<const TableShape>;

// A sink's entries, as they bear on one of its sources.
class Shapes {
public:
    Shapes() = default;
    Shapes(const std::vector<ShapePtr>& all, std::string_view source);

    // The sink has no entries, and so takes every table as it is.
    [[nodiscard]] bool is_plain() const { return !selects_; }
    [[nodiscard]] const std::vector<ShapePtr>& entries() const { return entries_; }

    [[nodiscard]] bool has_dedupe() const;

    // Null if the sink does not take the table. One that has been renamed keeps the entry that it had, which is
    // `remembered`, unless another names it outright.
    [[nodiscard]] ShapePtr find(const TableName& table, std::string_view remembered = {}) const;

private:
    bool selects_ = false;
    std::vector<ShapePtr> entries_;
    ShapePtr implied_;
};

}  // namespace tailrace
