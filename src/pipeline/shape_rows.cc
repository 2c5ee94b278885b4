// A change has an old image, a new one or both. Each is judged by the filter and given its cells by itself, and only
// then are the two put together: in and in is an update, in and out a delete, out and in an insert.
#include "pipeline/shape_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/text.h"
#include "change/reduce.h"
#include "change/row_bytes.h"
#include "change/value_parser.h"
#include "change/value_printer.h"
#include "pipeline/split.h"
#include "query/formula.h"
#include "query/sql_text.h"

namespace tailrace {

std::string describe_row(const TableSchema& schema, const Row& row) {
    std::vector<std::string> key;
    key.reserve(schema.key.size());
    for (const std::uint32_t column : schema.key)
        key.push_back(schema.columns[column].name + "=" + show_cell(schema.columns[column].type, row[column]));
    return fmt::format("table {}{}{}", schema.name.display(), key.empty() ? "" : ", key ", join(key));
}

ShapedRows::ShapedRows(const ShapePlan& plan, const ChangeBatch& batch, Footing footing)
    : plan_(plan), batch_(batch), footing_(footing) {
    images_.reserve(batch.size);
    for (std::size_t index = 0; index < batch.size; ++index) {
        const Op op = batch.ops[index];
        if (op == Op::update || op == Op::upsert || op == Op::erase) images_.push_back({index, true});
        if (op != Op::erase) images_.push_back({index, false, op == Op::truncate ? Verdict::unknown : Verdict::in});
    }
    const std::size_t width = plan.origins.size();
    cells_.assign((images_.size() * width) + 1, {CellState::absent, {}});
    for (std::size_t i = 0; i < images_.size(); ++i) images_[i].cells = &cells_[i * width];
    if (!plan.split_by.empty()) deal();
    if (plan.filter) judge();
    for (std::uint32_t column = 0; column < width; ++column) fill(column);
    check_rows();

    changes_.reserve(batch.size);
    for (auto image = images_.begin(); image != images_.end(); ++image) {
        const Op op = batch.ops[image->change];
        if (op == Op::truncate) {
            changes_.push_back({{&batch, image->change}, op, image->cells});
        } else if (op == Op::erase) {
            add_old(*image);
        } else if (image->is_old) {
            add_update(*image, *std::next(image));
            ++image;
        } else {
            add_new(*image, op);
        }
    }
}

Cell ShapedRows::input(const Image& image, std::uint32_t column) const {
    const Change change{&batch_, image.change};
    if (column == batch_.columns.size()) {
        const Timestamp& time = change.transaction().commit_time;
        return {CellState::value, {reinterpret_cast<const char*>(&time), sizeof time}};
    }
    if (!image.is_old) return change.row()[column];
    const bool is_sent =
        change.has_before() || change.op() == Op::erase || std::ranges::contains(plan_.source->key, column);
    return is_sent ? change.origin()[column] : Cell{CellState::absent, {}};
}

std::string ShapedRows::describe(const Image& image) const {
    const Change change{&batch_, image.change};
    return describe_row(*plan_.source, image.is_old ? change.origin() : change.row());
}

Texts ShapedRows::run(Formula& formula, std::string_view key, std::span<Image* const> images, bool reads_shaped) {
    if (images.empty()) return {};
    // A constant is worked out once.
    const std::size_t count = formula.inputs().empty() ? 1 : images.size();
    Texts values =
        formula.run({count,
                     [&](std::size_t row, std::uint32_t column) {
                         return reads_shaped ? images[row]->cells[column] : input(*images[row], column);
                     },
                     [&](std::size_t row) { return fmt::format("{}, in {}", describe(*images[row]), key); }});
    values.resize(images.size(), values.front());
    return values;
}

// Another part's rows are as if outside a filter.
void ShapedRows::deal() {
    const Share& share = plan_.shape->share;
    for (Image& image : images_) {
        unsigned sum = 0;
        for (const std::uint32_t column : plan_.split_by) {
            const Cell cell = input(image, column);
            if (cell.state == CellState::absent) image.verdict = Verdict::unknown;
            sum += split_term(plan_.source->columns[column].type.kind, cell);
        }
        if (image.verdict == Verdict::in && sum % share.parts != share.part - 1) image.verdict = Verdict::out;
    }
}

void ShapedRows::judge() {
    std::vector<Image*> known;
    for (Image& image : images_) {
        if (image.verdict == Verdict::out) continue;
        const auto is_absent = [&](std::uint32_t column) { return input(image, column).state == CellState::absent; };
        if (std::ranges::any_of(plan_.filter->inputs(), is_absent)) image.verdict = Verdict::unknown;
        if (image.verdict != Verdict::unknown) known.push_back(&image);
    }
    for (const auto& [image, holds] : std::views::zip(known, run(*plan_.filter, "where", known, false)))
        image->verdict = holds ? Verdict::in : Verdict::out;
}

// The filter may be what keeps a formula from failing, so a row that is out gets no more than it must.
bool ShapedRows::is_needed(const Image& image, std::uint32_t column) const {
    const std::shared_ptr<Formula>& formula = plan_.origins[column].formula;
    if (batch_.ops[image.change] == Op::truncate) return plan_.is_changelog() && formula && formula->inputs().empty();
    const bool finds_row = plan_.rows->key_kind != KeyKind::strict || std::ranges::contains(plan_.rows->key, column);
    if (image.verdict == Verdict::out) return footing_ == Footing::some_rows && plan_.has_source_key && finds_row;
    return !image.is_old || finds_row || plan_.is_changelog();
}

void ShapedRows::fill(std::uint32_t column) {
    const ShapePlan::Origin& origin = plan_.origins[column];
    std::vector<Image*> known;
    Buffer room;
    for (Image& image : images_) {
        if (!is_needed(image, column)) continue;
        if (!origin.formula) {
            Cell& cell = image.cells[column] = input(image, origin.column);
            if (!origin.is_printed || cell.state == CellState::null || cell.state == CellState::absent) continue;
            room.clear();
            write_text(room, plan_.source->columns[origin.column].type, cell);
            cell = {CellState::value, computed_.emplace_back(room.view())};
            continue;
        }
        const std::span<const std::uint32_t> inputs = origin.formula->inputs();
        const auto absent =
            std::ranges::count(inputs, CellState::absent, [&](auto each) { return input(image, each).state; });
        if (absent == 0) known.push_back(&image);
        image.is_spoilt |= absent > 0 && std::cmp_less(absent, inputs.size());
    }
    if (known.empty()) return;
    const Column& its = plan_.rows->columns[column];
    for (const auto& [image, text] : std::views::zip(known, run(*origin.formula, "set " + its.name, known, false))) {
        Cell& cell = image->cells[column] = text ? parse_cell(room, its.type, *text) : Cell{};
        cell.bytes = computed_.emplace_back(cell.bytes);
    }
}

void ShapedRows::check_rows() {
    const TableSchema& rows = *plan_.rows;
    const bool has_own_key = !plan_.shape->key.empty() && !plan_.is_changelog();
    std::vector<Image*> written;
    for (Image& image : images_) {
        if (image.is_old || image.verdict != Verdict::in) continue;
        for (const std::uint32_t column : has_own_key ? std::span{rows.key} : std::span<const std::uint32_t>{}) {
            if (image.cells[column].state != CellState::null) continue;
            throw Error{ErrorKind::needs_person,
                        fmt::format("{}: column {} is in the target's key, and is NULL", describe(image),
                                    quoted_name(rows.columns[column].name)),
                        "Give another `key`, or leave such rows out with `where`."};
        }
        if (plan_.owns && !lacks_any(Row{image.cells}, plan_.owns->inputs())) written.push_back(&image);
    }
    if (written.empty()) return;
    for (const auto& [image, holds] : std::views::zip(written, run(*plan_.owns, "owns", written, true))) {
        if (holds) continue;
        throw Error{
            ErrorKind::needs_person,
            fmt::format("{}: the row is outside `owns`, so it would pass for another source's", describe(*image)),
            "Widen `owns`, or leave such rows out with `where`."};
    }
}

bool ShapedRows::is_whole(const Image& image) const {
    return plan_.is_changelog() ||
           !std::ranges::contains(std::span{image.cells, plan_.origins.size()}, CellState::absent, &Cell::state);
}

bool ShapedRows::is_found(const Image& image) const {
    if (plan_.is_changelog() || plan_.rows->key_kind != KeyKind::strict) return is_whole(image);
    return !lacks_any(Row{image.cells}, plan_.rows->key);
}

void ShapedRows::add_new(const Image& image, Op op) {
    const Change change{&batch_, image.change};
    if (image.verdict == Verdict::in && is_whole(image)) {
        changes_.push_back({change, op, image.cells});
    } else if (image.verdict != Verdict::out) {
        // A copy follows an insert that lacks cells.
        if (change.op() != Op::insert || footing_ == Footing::exact) give_up();
    } else if (op == Op::read && footing_ == Footing::some_rows && plan_.has_source_key && !plan_.is_changelog()) {
        changes_.push_back({change, Op::erase, image.cells});
    }
}

void ShapedRows::add_old(const Image& image) {
    const Change change{&batch_, image.change};
    if (image.verdict == Verdict::out) return;
    const bool may_miss = footing_ != Footing::exact || plan_.is_changelog();
    if (is_found(image) && (image.verdict == Verdict::in || may_miss)) {
        changes_.push_back({change, Op::erase, image.cells});
    } else if (!change.transaction().id.empty() || footing_ == Footing::exact) {
        give_up();
    }
}

void ShapedRows::add_update(const Image& old, const Image& image) {
    const Change change{&batch_, image.change};
    const bool may_miss = footing_ != Footing::exact || plan_.is_changelog();
    const bool may_be_there =
        old.verdict == Verdict::in || (old.verdict == Verdict::unknown && may_miss && is_whole(image));
    if (image.verdict != Verdict::in || !may_be_there || !is_found(old)) {
        if (image.verdict == Verdict::out || (image.verdict == Verdict::in && is_whole(image))) add_old(old);
        add_new(image, Op::insert);
        return;
    }
    const bool stays = is_found(image) && same_key(*plan_.rows, Row{old.cells}, Row{image.cells});
    const bool may_lack_cells = !image.is_spoilt && is_found(image) && plan_.shape->mode != TableShape::Mode::history &&
                                (stays || !plan_.rows->tenure.keeps_rows);
    if (is_whole(image) || may_lack_cells) {
        changes_.push_back({change, change.op(), image.cells, old.cells});
    } else {
        give_up();
    }
}

}  // namespace tailrace
