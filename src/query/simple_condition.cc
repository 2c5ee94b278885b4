#include "query/simple_condition.h"

#include <arrow/record_batch.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "query/array_access.h"

namespace tailrace {
namespace {

using arrow::ArrayData;
using Condition = SimpleCondition;
using Kind = Condition::Kind;
using Id = arrow::Type;

// Rows are taken in blocks, so that the flags of a part fit on the stack.
constexpr std::size_t block_rows = 1024;

struct Block {
    std::int64_t begin;
    std::span<std::uint8_t> flags;

    template <typename Test>
    void set(Test test) const {
        for (std::int64_t row = begin; std::uint8_t& flag : flags) flag = static_cast<std::uint8_t>(test(row++));
    }
};

template <typename Value, typename Literal>
void compare(Value value, Literal literal, unsigned accepts, const Block& block) {
    const bool if_less = (accepts & Condition::less) != 0;
    const bool if_equal = (accepts & Condition::equal) != 0;
    const bool if_greater = (accepts & Condition::greater) != 0;
    // Neither < nor == holds for NaN, which so counts as greater.
    if (if_less == if_greater) {
        block.set([=](std::int64_t row) { return (value(row) == literal) == if_equal; });
    } else if (if_less == if_equal) {
        block.set([=](std::int64_t row) { return (value(row) <= literal) == if_less; });
    } else {
        block.set([=](std::int64_t row) { return (value(row) < literal) == if_less; });
    }
}

template <typename T, typename Literal>
void compare_numbers(const ArrayData& data, Literal literal, unsigned accepts, const Block& block) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): a number, not a character.
    compare([values = data.GetValues<T>(1)](std::int64_t row) { return static_cast<Literal>(values[row]); }, literal,
            accepts, block);
}

bool is_valid(const ArrayData& data, std::int64_t row) {
    return valid_at(data, row) && (!data.dictionary || valid_at(*data.dictionary, dictionary_index_at(data, row)));
}

// The flags of null rows are left meaningless.
void compare_column(const Condition& leaf, const ArrayData& data, const Block& block) {
    const Id::type id = data.type->id();
    const auto compare_integers = [&]<typename T>(T) {
        using Wide = std::conditional_t<std::is_same_v<T, std::uint64_t>, T, std::int64_t>;
        compare_numbers<T>(data, static_cast<Wide>(leaf.integer), leaf.accepts, block);
    };
    if (visit_integer(id, compare_integers)) return;
    const std::string_view text = leaf.text;
    if (id == Id::DOUBLE) {
        compare_numbers<double>(data, leaf.real, leaf.accepts, block);
    } else if (id == Id::FLOAT) {
        compare_numbers<float>(data, leaf.real, leaf.accepts, block);
    } else if (id == Id::BOOL) {
        compare([&](std::int64_t row) { return bit_at(data, 1, row); }, leaf.integer != 0, leaf.accepts, block);
    } else if (id == Id::STRING) {
        compare([&](std::int64_t row) { return bytes_at<std::int32_t>(data, row); }, text, leaf.accepts, block);
    } else {
        const ArrayData& values = data.dictionary ? *data.dictionary : data;
        // The view or index of a null row may point anywhere.
        const auto value = [&, stored = values.type->id()](std::int64_t row) -> std::string_view {
            if (!is_valid(data, row)) return {};
            return bytes_at(values, stored, data.dictionary ? dictionary_index_at(data, row) : row);
        };
        compare(value, text, leaf.accepts, block);
    }
}

void evaluate_block(const Condition& condition, const arrow::ArrayDataVector& columns, const Block& block) {
    if (condition.kind == Kind::all || condition.kind == Kind::any) {
        evaluate_block(condition.parts.front(), columns, block);
        std::array<std::uint8_t, block_rows> more;
        for (const Condition& part : std::span{condition.parts}.subspan(1)) {
            evaluate_block(part, columns, {block.begin, std::span{more}.first(block.flags.size())});
            if (condition.kind == Kind::all) {
                std::ranges::transform(block.flags, more, block.flags.begin(), std::bit_and<std::uint8_t>{});
            } else {
                std::ranges::transform(block.flags, more, block.flags.begin(), std::bit_or<std::uint8_t>{});
            }
        }
        return;
    }
    const auto index = static_cast<std::size_t>(condition.column);
    check(index < columns.size() && columns[index]->type->id() == condition.type_id,
          "a batch does not have the schema that its predicate was prepared for");
    const ArrayData& data = *columns[index];
    if (condition.kind != Kind::compare) {
        block.set([&](std::int64_t row) { return is_valid(data, row) == (condition.kind == Kind::is_not_null); });
        return;
    }
    compare_column(condition, data, block);
    if (!data.MayHaveNulls() && !(data.dictionary && data.dictionary->MayHaveNulls())) return;
    for (std::int64_t row = block.begin; std::uint8_t& flag : block.flags) {
        flag &= static_cast<std::uint8_t>(is_valid(data, row++));
    }
}

}  // namespace

void evaluate(const SimpleCondition& condition, const arrow::RecordBatch& rows, std::span<std::uint8_t> flags) {
    for (std::size_t begin = 0; begin < flags.size(); begin += block_rows) {
        const Block block{static_cast<std::int64_t>(begin),
                          flags.subspan(begin, std::min(block_rows, flags.size() - begin))};
        evaluate_block(condition, rows.column_data(), block);
    }
}

}  // namespace tailrace
