#pragma once

#include <gmock/gmock.h>

#include "base/error_code.h"
#include "topics/captured_support.h"

namespace tailrace {

template <typename T>
std::string bytes_of(T value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline testing::AssertionResult is_incomplete(const std::function<void()>& work, std::string_view phrase) {
    const std::optional<Error> error = error_from(work);
    if (error && error->code() != error_code::incomplete_answer) return testing::AssertionFailure() << error->message();
    return refuses(work, ErrorKind::needs_person, phrase);
}

class Captured : public testing::Test, protected CapturedLog {
protected:
    Words rows() { return lines_of(seen_in(topic()->rows())); }
    Words changes() { return lines_of(seen_in(topic()->changes())); }
    Words tail(Offset from = {}) { return lines_of(seen_by(*topic()->read_from(from, WithOffsets::yes))); }

    void copy_numbers(const Words& numbers) {
        std::vector<Words> copied;
        for (const std::string& number : numbers) copied.push_back({std::to_string(copied.size()), number});
        orders = altered(orders, [](TableSchema& table) { table.columns[1].source_type = "numeric"; });
        copy(orders, copied);
    }

    SchemaPtr orders = make_schema(1, {integer, text}, {0});
};

}  // namespace tailrace
