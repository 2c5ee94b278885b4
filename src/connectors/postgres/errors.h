#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

struct pg_result;

namespace tailrace::postgres {

namespace sqlstate {
inline constexpr std::string_view foreign_key_violation = "23503";
inline constexpr std::string_view unique_violation = "23505";
inline constexpr std::string_view insufficient_privilege = "42501";
inline constexpr std::string_view lock_not_available = "55P03";
inline constexpr std::string_view object_in_use = "55006";
inline constexpr std::string_view read_only_transaction = "25006";
inline constexpr std::string_view too_many_connections = "53300";
inline constexpr std::string_view undefined_file = "58P01";
// Our own: a statement touched another number of rows than it should.
inline constexpr std::string_view wrong_row_count = "TR001";
}  // namespace sqlstate

// Sorts a server's error by its SQLSTATE, and adds what remedy that alone suggests.
Error server_error(const pg_result* result);
// `message` is libpq's, with verbose errors on.
Error connect_error(std::string_view label, std::string_view message);
Error lost_connection(std::string_view message);
Error wrong_row_count(std::uint64_t touched, std::uint64_t expected);

// True if the rows themselves were refused, so that another order, or another grouping, may pass or name the culprit.
bool is_about_rows(const Error& error);
// True if a cast, an operator or a default does not suit a type.
bool is_about_types(const Error& error);
// True if a table or column that was just seen in the catalog has gone.
bool is_about_missing_object(const Error& error);

}  // namespace tailrace::postgres
