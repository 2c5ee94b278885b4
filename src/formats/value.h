#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tailrace::formats {

class InputFile;

// A value as a file spells it. An array or object is followed in memory by all that it contains.
struct Value {
    enum class Kind : std::uint8_t {
        null,
        boolean,
        number,
        string,
        array,
        object,
        field,  // Of CSV, which does not say what kind it is.
    };

    Kind kind = Kind::null;
    std::string_view text;  // Unescaped if a string, and otherwise as written.
    std::string_view key;   // If it is a member of an object.
    std::uint32_t items = 0;
    std::uint32_t descendants = 0;

    [[nodiscard]] bool is_nested() const { return kind == Kind::array || kind == Kind::object; }
    [[nodiscard]] bool is_text() const { return kind == Kind::string || kind == Kind::field; }
    [[nodiscard]] const Value& first_item() const { return this[1]; }
    [[nodiscard]] const Value& next_sibling() const { return this[1 + descendants]; }

    template <typename Visit>
    void for_each_item(const Visit& visit) const {
        const Value* item = this + 1;
        for (std::uint32_t i = 0; i < items; ++i, item += 1 + item->descendants) visit(*item);
    }
};

// Thrown where a fault is found, and made into an Error by the code that knows the line.
struct BadValue : std::exception {
    BadValue(std::string what_is_wrong, std::string fix, const char* error_code = "")
        : problem(std::move(what_is_wrong)), remedy(std::move(fix)), code(error_code) {}

    [[nodiscard]] const char* what() const noexcept override { return problem.c_str(); }
    // On the way out of a column or a field.
    void leave(std::string_view name) { column = std::string{name} + (column.empty() ? "" : ".") + column; }
    [[noreturn]] void refuse(const InputFile& file, std::uint64_t line) const;

    std::string problem;
    std::string remedy;
    const char* code;
    std::string column;
};

BadValue too_deep();
BadValue too_many_columns();
BadValue too_large();

inline std::string_view trimmed(std::string_view text) {
    while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    while (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
    return text;
}

// Keeps each number's digits as they were written. Takes NaN and Infinity too, since Python writes them.
class JsonParser {
public:
    JsonParser();
    JsonParser(const JsonParser&) = delete;
    JsonParser& operator=(const JsonParser&) = delete;
    ~JsonParser();

    // Valid until the next call. Throws BadValue.
    const Value& parse(std::string_view json);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace tailrace::formats
