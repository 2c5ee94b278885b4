#include "topics/topic.h"

#include <arrow/type.h>

#include <algorithm>

#include "base/text.h"

namespace tailrace {

std::string unused_column_name(std::string name, const arrow::Schema& columns) {
    const auto clashes = [&](const auto& field) { return lower_case(field->name()) == name; };
    while (std::ranges::any_of(columns.fields(), clashes)) name.insert(0, "_");
    return name;
}

}  // namespace tailrace
