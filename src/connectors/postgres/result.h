#pragma once

#include <libpq-fe.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace tailrace::postgres {

// Reads the fields of one row, from left to right.
class Fields {
public:
    Fields(const PGresult* result, int row) : result_(result), row_(row) {}

    std::optional<std::string> nullable() {
        if (PQgetisnull(result_, row_, column_) == 0) return text();
        ++column_;
        return std::nullopt;
    }
    // NULL reads as empty, false or zero.
    std::string text() { return std::string(next()); }
    bool flag() { return next() == "t"; }
    char letter() {
        const std::string_view field = next();
        return field.empty() ? '\0' : field[0];
    }
    template <typename T>
    T number() {
        const std::string_view field = next();
        const auto value = field.empty() ? T{} : parse_number<T>(field);
        if (!value) fail_invariant("the server sent something else where a number was due");
        return *value;
    }

private:
    std::string_view next() {
        check(row_ < PQntuples(result_) && column_ < PQnfields(result_), "a query's result was read past its end");
        return PQgetvalue(result_, row_, column_++);
    }

    const PGresult* result_;
    int row_;
    int column_ = 0;
};

class Result {
public:
    class Iterator {
    public:
        Iterator(const PGresult* result, int row) : result_(result), row_(row) {}
        Fields operator*() const { return {result_, row_}; }
        void operator++() { ++row_; }
        bool operator==(const Iterator&) const = default;

    private:
        const PGresult* result_;
        int row_;
    };

    explicit Result(PGresult* result = nullptr) : result_(result, &PQclear) {}

    explicit operator bool() const { return result_ != nullptr; }
    [[nodiscard]] ExecStatusType status() const { return PQresultStatus(result_.get()); }
    [[nodiscard]] const PGresult* raw() const { return result_.get(); }
    [[nodiscard]] std::uint64_t affected() const {
        return parse_number<std::uint64_t>(PQcmdTuples(result_.get())).value_or(0);
    }

    [[nodiscard]] bool empty() const { return PQntuples(result_.get()) == 0; }
    // Fields live as long as the Result does.
    [[nodiscard]] Fields first() const { return *begin(); }
    [[nodiscard]] Iterator begin() const { return {result_.get(), 0}; }
    [[nodiscard]] Iterator end() const { return {result_.get(), PQntuples(result_.get())}; }

private:
    std::unique_ptr<PGresult, void (*)(PGresult*)> result_;
};

}  // namespace tailrace::postgres
