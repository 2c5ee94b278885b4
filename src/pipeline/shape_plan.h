#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/problem.h"
#include "pipeline/shape.h"

namespace tailrace {

class Formula;

// A shape applied to one version of a table. Driven by one thread at a time.
struct ShapePlan {
    // Where a column's values come from.
    struct Origin {
        std::uint32_t column = 0;  // Of the source, unless there is a formula.
        // Reads the source's columns, and after them the change's time.
        std::shared_ptr<Formula> formula;
        bool reads_time = false;
        bool is_printed = false;  // The column is the text of the source's.
    };

    ShapePtr shape;
    SchemaPtr source;
    SchemaPtr target;  // Its first columns have origins. The others are those of the mode, or of soft deletes.
    SchemaPtr rows;    // The table as it would be in a plain mirror: just the former, and their key.
    std::vector<Origin> origins;
    std::shared_ptr<Formula> filter;      // Reads the source's columns.
    std::shared_ptr<Formula> owns;        // Reads those of `rows`.
    std::vector<std::uint32_t> split_by;  // For a share by key: the source's columns that decide a row's part.

    bool keeps_cells = false;     // A batch of the source needs nothing but the target's schema.
    bool has_source_key = false;  // The key is the source's, but for constants.
    bool has_assured_key = true;  // The source keeps it unique after every change, or there is none.
    bool owns_by_source_columns = false;
    bool needs_whole_rows = false;

    [[nodiscard]] bool is_changelog() const { return shape->mode == TableShape::Mode::changelog; }
};

// What is there already.
struct ShapeSite {
    SchemaPtr held;                                   // As the sink was last given it, if it was.
    std::optional<std::vector<std::string>> columns;  // Of the target's table. Needed only for common columns.
};

// Throws a needs_person Error that names the table, and the key of the shape that does not fit it.
ShapePlan plan_shape(const ShapePtr& shape, const SchemaPtr& source, const ShapeSite& site = {});

// False if the rows that one plan made are not those of the next, because a name stands for another column by now.
bool reads_same_columns(const ShapePlan& before, const ShapePlan& after);

TableName target_name(const TableShape& shape, const TableName& source);

// For a site whose table has just the columns that the sink was last given.
ShapeSite site_of(SchemaPtr held);

// True too if the shape does not fit this version of the table.
bool could_need_whole_rows(const ShapePtr& shape, const SchemaPtr& source);
// For CaptureOptions::wants_whole_rows.
std::function<bool(const TableSchema&)> whole_rows_for(std::vector<Shapes> sinks);

Problem share_a_target(const TableName& one, const TableName& other, const TableName& target);

}  // namespace tailrace
