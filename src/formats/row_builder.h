#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "change/rows.h"
#include "formats/value.h"

namespace tailrace::formats {

// Builds batches of any schema from the values of a file. What does not fit throws BadValue, after which the builder
// is of no more use.
class RowBuilder {
public:
    explicit RowBuilder(RowSchema schema);
    RowBuilder(const RowBuilder&) = delete;
    RowBuilder& operator=(const RowBuilder&) = delete;
    ~RowBuilder();

    [[nodiscard]] const RowSchema& schema() const { return schema_; }
    [[nodiscard]] bool full() const;

    // A key that is missing stands for NULL.
    void add_object(const Value& object);
    // One value for each column, in order. A nested column's is JSON text.
    void add_fields(std::span<const Value> fields);
    // Null if no row has been added since the last call.
    Rows take();

private:
    struct State;

    RowSchema schema_;
    std::unique_ptr<State> state_;
};

}  // namespace tailrace::formats
