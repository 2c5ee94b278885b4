#include "topics/captured_rows.h"

#include <algorithm>

#include "topics/captured_format.h"
#include "topics/captured_versions.h"

namespace tailrace::captured {
namespace {

class RowScan final : public RowStream {
public:
    RowScan(CurrentRows rows, RowFormat format) : rows_(std::move(rows)), format_(std::move(format)) {}

    [[nodiscard]] RowSchema schema() const override { return format_.schema(); }

    Rows next() override {
        const std::optional<CurrentBatch> current = rows_.next();
        if (!current) return nullptr;
        std::vector<CellColumn> columns(current->batch.width());
        for (std::size_t i = 0; i < columns.size(); ++i) columns[i] = current->column(i);
        return format_.rows(current->rows.size(), columns);
    }

private:
    CurrentRows rows_;
    RowFormat format_;
};

bool needs_notes(const CurrentBatch& current) {
    for (std::size_t column = 0; column < current.batch.width(); ++column) {
        if (current.batch.column(column).plain) continue;
        const auto is_noted = [&](std::size_t row) {
            const CellState state = current.cell(row, column).state;
            return state == CellState::absent || state == CellState::text;
        };
        if (std::ranges::any_of(current.rows, is_noted)) return true;
    }
    return false;
}

// Takes a pass of its own where the format turns on the values, so that rows which are gone have no say in it.
RowFormat choose_format(const std::shared_ptr<const History>& history, const std::stop_token& stop) {
    const SchemaPtr& table = history->moment.schema;
    TypeSurvey survey{*table};
    bool noted = false;
    CurrentRows rows{history, stop};
    while (!survey.numbers().empty() || (history->may_need_notes && !noted)) {
        const std::optional<CurrentBatch> current = rows.next();
        if (!current) break;
        noted = noted || needs_notes(*current);
        for (const std::size_t column : survey.numbers()) {
            for (const std::size_t row : current->rows) survey.add(column, current->cell(row, column));
        }
    }
    return {table, survey.types(), noted || !survey.holds_all() ? RowFormat::Kind::noted_rows : RowFormat::Kind::rows};
}

}  // namespace

Relation current_rows(const TableMoment& moment, const std::stop_token& stop) {
    const auto history = std::make_shared<const History>(History::read(moment, stop));
    const RowFormat format = choose_format(history, stop);
    return {format.schema(), [history, format](const std::stop_token& stop_scan) {
                return std::make_unique<RowScan>(CurrentRows{history, stop_scan}, format);
            }};
}

}  // namespace tailrace::captured
