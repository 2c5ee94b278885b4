#pragma once

#include <exception>
#include <source_location>
#include <string>
#include <string_view>

namespace tailrace {

// Sorts errors by what should happen next.
enum class ErrorKind {
    passing,       // Trying again may work.
    needs_person,  // Nothing changes until someone follows the remedy.
    usage,         // A person is needed, and the fault is in what they typed.
    bug,
};

// The one error type. Neither text may hold a secret.
class Error : public std::exception {
public:
    Error(ErrorKind kind, std::string message, std::string remedy = {}, std::string code = {});

    [[nodiscard]] const char* what() const noexcept override { return message_.c_str(); }
    [[nodiscard]] ErrorKind kind() const { return kind_; }
    [[nodiscard]] const std::string& message() const { return message_; }
    [[nodiscard]] const std::string& remedy() const { return remedy_; }
    // The outside system's own code, such as a SQLSTATE; one of base/error_code.h; or empty.
    [[nodiscard]] const std::string& code() const { return code_; }

    // The same error, reading "<context>: <message>".
    [[nodiscard]] Error within(std::string_view context) const;

private:
    ErrorKind kind_;
    std::string message_;
    std::string remedy_;
    std::string code_;
};

// Unwinds a thread that was asked to stop. Not a failure.
class Stopped : public std::exception {
public:
    [[nodiscard]] const char* what() const noexcept override { return "stopped"; }
};

[[noreturn]] void fail_invariant(std::string_view what, std::source_location where = std::source_location::current());

// For our own mistakes, in release builds too. Bad input gets an Error with a remedy instead.
inline void check(bool holds, const char* what, std::source_location where = std::source_location::current()) {
    if (!holds) [[unlikely]] {
        fail_invariant(what, where);
    }
}

// The exception being handled, as an Error. Call inside a catch block.
Error current_error();

}  // namespace tailrace
