#include "formats/value.h"

#include <fmt/format.h>
#include <simdjson.h>

#include "base/error.h"
#include "base/text.h"
#include "formats/input_file.h"
#include "formats/numbers.h"

namespace tailrace::formats {
namespace {

namespace ondemand = simdjson::ondemand;
using Kind = Value::Kind;

constexpr std::string_view white_space = " \t\r\n";
// A map that is written as pairs takes two levels of JSON for one of Arrow.
constexpr std::size_t max_json_depth = 2 * max_nesting;
// Bounds the memory for one row. That many 32-bit numbers would fill it.
constexpr std::size_t max_values = max_row_bytes / 4;

BadValue malformed(std::string_view text, std::string_view cause) {
    return {fmt::format("{} is not valid JSON: {}", excerpt(text), cause),
            "Look for a stray or missing comma, quote or bracket. Keys and text go in double quotes."};
}

Kind kind_of_word(std::string_view word) {
    if (word == "null") return Kind::null;
    if (word == "true" || word == "false") return Kind::boolean;
    const std::optional<Number> number = Number::parse(word);
    if ((number && number->is_plain()) || is_not_finite(word)) return Kind::number;
    throw malformed(word, "it is not a number, a string, true, false or null");
}

}  // namespace

void BadValue::refuse(const InputFile& file, std::uint64_t line) const {
    const std::string place = column.empty() ? "" : fmt::format(", column {}", excerpt(column));
    throw Error{ErrorKind::usage, fmt::format("{}, line {}{}: {}", file.name(), line, place, problem), remedy, code};
}

BadValue too_deep() {
    return {fmt::format("values are nested deeper than the limit of {} levels", max_nesting),
            "Flatten the value, or write it as a string."};
}

BadValue too_many_columns() {
    return {
        fmt::format("there are more columns than the limit of {}, counting nested fields", human_count(max_columns)),
        "Leave some out, or register the topic with a list or a map in their place."};
}

BadValue too_large() {
    return {fmt::format("the row is larger than the limit of {}", human_size(max_row_bytes)),
            "Look for a quote or bracket that is never closed, or keep large values elsewhere."};
}

struct JsonParser::State {
    // Adds `value` and all that it contains, and returns where its text ends.
    const char* add(ondemand::value value, std::string_view key, std::size_t depth) {
        if (depth > max_json_depth) throw too_deep();
        if (values.size() > max_values) throw too_large();
        std::string_view token = value.raw_json_token();
        token = token.substr(0, token.find_last_not_of(white_space) + 1);
        const char* end = token.data() + token.size();
        if (token.starts_with('"')) {
            values.push_back({Kind::string, value.get_string().value(), key});
        } else if (token.starts_with('[') || token.starts_with('{')) {
            const std::size_t index = values.size();
            std::uint32_t items = 0;
            values.push_back({token[0] == '[' ? Kind::array : Kind::object, {}, key});
            if (token[0] == '[') {
                for (auto item : value.get_array()) {
                    end = add(item.value(), {}, depth + 1);
                    ++items;
                }
            } else {
                for (auto member : value.get_object()) {
                    const std::string_view name = member.unescaped_key();
                    end = add(member.value().value(), name, depth + 1);
                    ++items;
                }
            }
            while (white_space.contains(*end)) ++end;
            values[index].text = {token.data(), ++end};
            values[index].items = items;
            values[index].descendants = static_cast<std::uint32_t>(values.size() - index - 1);
        } else {
            values.push_back({kind_of_word(token), token, key});
        }
        return end;
    }

    ondemand::parser parser;
    std::string padded;
    std::vector<Value> values;
};

JsonParser::JsonParser() : state_(std::make_unique<State>()) {}
JsonParser::~JsonParser() = default;

const Value& JsonParser::parse(std::string_view json) {
    // Inside an array, a lone scalar is read like any other value.
    std::string& padded = state_->padded.assign("[").append(json).append("]");
    const std::size_t length = padded.size();
    padded.append(simdjson::SIMDJSON_PADDING, '\0');
    state_->values.clear();
    try {
        ondemand::document document = state_->parser.iterate(padded.data(), length, padded.size());
        const char* end = state_->add(document.get_value().value(), {}, 0);
        if (end == padded.data() + length && state_->values.front().items == 1) return state_->values[1];
    } catch (const simdjson::simdjson_error& failure) {
        const std::string_view cause = failure.what();  // "CODE: A sentence. And advice for programmers."
        const std::string_view sentence = cause.substr(cause.find(": ") + 2);
        throw malformed(json, lower_case(sentence.substr(0, 1)).append(sentence.substr(1, sentence.find('.') - 1)));
    }
    throw malformed(json, "it is not a single value");
}

}  // namespace tailrace::formats
