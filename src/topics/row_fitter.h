#pragma once

#include <optional>
#include <vector>

#include "topics/definition.h"

namespace tailrace {

// Gives rows of one schema that of a topic. What does not fit is an Error that names the column.
class RowFitter {
public:
    RowFitter(const TopicDefinition& topic, const arrow::Schema& given);

    [[nodiscard]] Rows fit(const arrow::RecordBatch& rows) const;

private:
    RowSchema schema_;
    std::vector<std::optional<int>> given_columns_;  // For each of the topic's.
};

}  // namespace tailrace
