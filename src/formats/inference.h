#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/value.h"

namespace arrow {
class DataType;
}

namespace tailrace::formats {

class ColumnNames;
struct Number;

// What all the numbers of a column have in common.
class NumberShape {
public:
    void observe(const Number& number);
    void observe_not_finite() { not_finite_ = true; }
    // Null if no type holds them all exactly.
    [[nodiscard]] std::shared_ptr<arrow::DataType> type() const;
    [[nodiscard]] bool has_a_type() const { return fit_doubles_ || fit_decimals(); }

private:
    [[nodiscard]] bool fit_decimals() const;

    bool integers_ = true;  // As written: 1.0 is not one.
    bool fit_int64_ = true;
    bool fit_doubles_ = true;
    bool padded_ = false;  // As 1.50 is, which a double would print as 1.5.
    bool not_finite_ = false;
    std::int64_t whole_digits_ = 0;
    std::int64_t places_ = 0;
};

// Finds the type for a column of CSV from all of its values. What nothing else holds without loss is text.
class FieldShape {
public:
    void observe(std::string_view text);
    void observe_text() { seen_ |= other; }
    [[nodiscard]] bool has_only_numbers() const { return (seen_ & ~(number | not_finite)) == 0; }
    [[nodiscard]] std::shared_ptr<arrow::DataType> type() const;

private:
    enum : unsigned { boolean = 1, number = 2, not_finite = 4, date = 8, local_time = 16, utc_time = 32, other = 64 };

    unsigned classify(std::string_view text);

    unsigned seen_ = 0;
    NumberShape numbers_;
    bool needs_nanos_ = false;
    bool fits_nanos_ = true;
};

// The same for JSON, whose values have kinds of their own. Throws BadValue where no one type holds them all.
class JsonShape {
public:
    JsonShape() = default;
    // Passes over the columns that are known already.
    explicit JsonShape(const ColumnNames& known) : known_(&known) {}

    // `value` is a row.
    void observe(const Value& value) { observe(value, 0, columns_); }
    [[nodiscard]] std::shared_ptr<arrow::DataType> type() const;

private:
    void observe(const Value& value, std::size_t depth, std::size_t& columns);
    void observe_members(const Value& object, std::size_t depth, std::size_t& columns);
    void settle_kind(const Value& value);

    const ColumnNames* known_ = nullptr;
    Value::Kind kind_ = Value::Kind::null;
    bool only_not_finite_ = true;  // Of the strings seen.
    NumberShape numbers_;
    std::vector<JsonShape> children_;  // An array's one, or an object's members.
    std::map<std::string, std::size_t, std::less<>> by_lower_name_;
    std::string name_;
    std::uint64_t objects_ = 0;
    std::uint64_t last_parent_ = 0;  // The latest of its parent's objects that had it.
    std::size_t columns_ = 0;
};

}  // namespace tailrace::formats
