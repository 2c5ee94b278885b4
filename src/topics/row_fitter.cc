#include "topics/row_fitter.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "base/text.h"
#include "change/arrow_support.h"
#include "topics/lossless_cast.h"

namespace tailrace {
namespace {

Error unknown_column(const std::string& name, const arrow::Schema& schema) {
    const std::optional<std::string> meant = nearest(name, schema.field_names());
    return schema_mismatch(
        fmt::format("the topic has no column '{}'", name),
        meant ? fmt::format("Did you mean '{}'?", *meant)
              : "Leave it out, or add it: register the topic again with the column, or use `publish --add-columns`.");
}

}  // namespace

RowFitter::RowFitter(const TopicDefinition& topic, const arrow::Schema& given)
    : schema_(topic.schema), given_columns_(schema_->fields().size()) {
    check_schema(given);
    for (int i = 0; i < given.num_fields(); ++i) {
        const int column = schema_->GetFieldIndex(given.field(i)->name());
        if (column < 0) throw unknown_column(given.field(i)->name(), *schema_);
        given_columns_[static_cast<std::size_t>(column)] = i;
    }
    for (int i = 0; i < topic.first_columns; ++i) {
        if (given_columns_[static_cast<std::size_t>(i)]) continue;
        const arrow::Field& field = *schema_->field(i);
        throw schema_mismatch(fmt::format("the rows lack column '{}'", field.name()),
                              field.nullable() ? "Add it, with nulls if there are no values." : "Add it.");
    }
}

Rows RowFitter::fit(const arrow::RecordBatch& rows) const {
    arrow::ArrayVector columns;
    columns.reserve(given_columns_.size());
    for (const auto& field : schema_->fields()) {
        const std::optional<int> given = given_columns_[columns.size()];
        if (!given) {
            columns.push_back(must(arrow::MakeArrayOfNull(field->type(), rows.num_rows())));
            continue;
        }
        // One bad array in the log would stop every reader for good.
        const std::shared_ptr<arrow::Array> values = rows.column(*given);
        if (const arrow::Status status = values->ValidateFull(); !status.ok()) {
            throw schema_mismatch(fmt::format("column '{}' is not valid {}: {}", field->name(),
                                              values->type()->ToString(), status.message()),
                                  "Correct its values.");
        }
        columns.push_back(cast_losslessly(values, *field, field->name()));
    }
    return arrow::RecordBatch::Make(schema_, rows.num_rows(), std::move(columns));
}

}  // namespace tailrace
