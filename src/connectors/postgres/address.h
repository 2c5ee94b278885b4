#pragma once

#include <string>
#include <string_view>

namespace tailrace::postgres {

// A connection string that libpq has accepted.
class Address {
public:
    static bool recognises(std::string_view text);
    // Bad syntax is a usage Error, which never repeats the text.
    explicit Address(std::string text);

    // May hold a password: for libpq alone.
    [[nodiscard]] const std::string& secret_text() const { return text_; }
    // Where it leads, without user or password.
    [[nodiscard]] const std::string& label() const { return label_; }
    [[nodiscard]] const std::string& database() const { return database_; }

private:
    std::string text_;
    std::string label_;
    std::string database_;
};

}  // namespace tailrace::postgres
