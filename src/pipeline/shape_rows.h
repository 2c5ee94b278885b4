#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "change/batch.h"
#include "pipeline/shape_plan.h"

namespace tailrace {

// How much may be taken for granted of the table at the target.
enum class Footing : std::uint8_t {
    exact,       // It has just the rows that the changes so far leave.
    lenient,     // It may lack rows, or have others: it was adopted, or is being copied again.
    some_rows,   // The same, and the copy under way will remove no leftover.
    rebuilding,  // A copy will bring each row that a change cannot be worked out for. See mark::RowsKept.
};

// One change of the rows of a ShapePlan. A `read`, an insert and an update of a table that keeps rows lack no cell,
// unless they are for a changelog.
struct ShapedChange {
    Change source;
    Op op = Op::insert;
    const Cell* row = nullptr;
    const Cell* before = nullptr;  // Of an update. At least the key.
};

// What a shape makes of one batch, as if its mode were `mirror`. It points into the batch.
class ShapedRows {
public:
    // The batch has the columns of the plan's source. Throws if a row has a NULL in its key, or is not the sink's own.
    ShapedRows(const ShapePlan& plan, const ChangeBatch& batch, Footing footing);
    ShapedRows(const ShapedRows&) = delete;
    ShapedRows& operator=(const ShapedRows&) = delete;

    [[nodiscard]] std::span<const ShapedChange> changes() const { return changes_; }
    // False if a change lacked what it takes to shape it. Only a copy can then make the table right.
    [[nodiscard]] bool is_complete() const { return is_complete_; }

private:
    enum class Verdict : std::uint8_t { out, in, unknown };
    struct Image {
        std::size_t change = 0;
        bool is_old = false;
        Verdict verdict = Verdict::in;
        bool is_spoilt = false;  // A formula had some of its inputs and not others.
        Cell* cells = nullptr;
    };

    [[nodiscard]] Cell input(const Image& image, std::uint32_t column) const;
    [[nodiscard]] std::string describe(const Image& image) const;
    std::vector<std::optional<std::string>> run(Formula& formula, std::string_view key, std::span<Image* const> images,
                                                bool reads_shaped);
    void deal();
    void judge();
    [[nodiscard]] bool is_needed(const Image& image, std::uint32_t column) const;
    void fill(std::uint32_t column);
    void check_rows();

    [[nodiscard]] bool is_whole(const Image& image) const;
    [[nodiscard]] bool is_found(const Image& image) const;
    void add_new(const Image& image, Op op);
    void add_old(const Image& image);
    void add_update(const Image& old, const Image& image);
    void give_up() { is_complete_ &= footing_ == Footing::rebuilding; }

    const ShapePlan& plan_;
    const ChangeBatch& batch_;
    const Footing footing_;
    std::vector<Image> images_;  // An update's old image comes just before its new one.
    std::vector<Cell> cells_;
    std::deque<std::string> computed_;
    std::vector<ShapedChange> changes_;
    bool is_complete_ = true;
};

// "table public.orders, key id=7"
std::string describe_row(const TableSchema& schema, const Row& row);

}  // namespace tailrace
