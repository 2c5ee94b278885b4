#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace tailrace {

// A finding of a check. Checks return all that they find, where running code throws the first.
struct Problem {
    enum class Severity : std::uint8_t {
        warning,
        passing,  // It may go away by itself, as when a server is down.
        blocking,
    };

    std::string message;
    std::string remedy;
    std::string sql;  // Statements that fix it, if there are any.
    Severity severity = Severity::blocking;

    bool operator==(const Problem&) const = default;

    static Problem warning(std::string message, std::string remedy = {}, std::string sql = {}) {
        return {std::move(message), std::move(remedy), std::move(sql), Severity::warning};
    }
    static Problem from(const Error& error) {
        return {error.message(),
                error.remedy(),
                {},
                error.kind() == ErrorKind::passing ? Severity::passing : Severity::blocking};
    }
    [[nodiscard]] bool is_warning() const { return severity == Severity::warning; }
    // The remedy, then its statements.
    [[nodiscard]] std::string fix() const { return sql.empty() ? remedy : remedy + " " + sql; }
    [[nodiscard]] Error error() const {
        return {severity == Severity::passing ? ErrorKind::passing : ErrorKind::needs_person, message, fix()};
    }
};

using Problems = std::vector<Problem>;

inline void throw_first(const Problems& problems) {
    for (const Problem& problem : problems) {
        if (!problem.is_warning()) throw problem.error();
    }
}

}  // namespace tailrace
