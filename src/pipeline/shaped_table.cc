// A shaped table is right only for the shape that it was filled under. Whatever breaks that (an edited shape, a column
// that the target has gained, a change that lacks its old image) makes the table unfit, and the delivery loop asks for
// a copy. That is remembered at the target, so it holds after a crash.
//
// A copy brings back neither old versions nor deleted rows. So a table that keeps those goes on taking what changes it
// can while it waits for one. And its sink sees copies in another way than the log does: a whole copy is one in chunks,
// which goes over the rows that are there, and to a changelog a copy is just more rows.
#include "pipeline/shaped_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "pipeline/shape_batches.h"
#include "pipeline/split.h"

namespace tailrace {
namespace {

using Copy = ShapeMemory::Copy;

std::string as_of(const TableShape& shape) { return shape.as ? shape.as->text() : ""; }

bool has_same_key(const TableSchema& one, const TableSchema& other) {
    const auto id_in = [](const TableSchema& schema) {
        return [&schema](std::uint32_t index) { return schema.columns[index].id; };
    };
    return std::ranges::is_permutation(one.key, other.key, {}, id_in(one), id_in(other));
}

// The new type may be a mask's, and the old values what it is meant to hide.
void warn_of_old_values(const std::string& sink, const TableSchema& held, const TableSchema& next) {
    for (const Column& column : held.columns) {
        if (!next.tenure.keeps_rows || next.index_of(column.id) || !next.index_of(column.name)) continue;
        report::warning(fmt::format("{0}: table {1} keeps what {2} has held so far, in {2}_dropped", sink,
                                    held.name.display(), column.name),
                        "If that must not be kept, drop it at the target.");
    }
}

// A transform passes over a name that is not there, so a rename would let out all that it has masked or left out.
void refuse_escape(const TableShape& shape, const TableSchema& before, const TableSchema& after) {
    const auto is_named = [&](const std::string& name) {
        return std::ranges::contains(shape.without, name) ||
               std::ranges::contains(shape.replace, name, &TableShape::Pairs::value_type::first);
    };
    for (const Column& old : before.columns) {
        const auto index = is_named(old.name) ? after.index_of(old.id) : std::nullopt;
        if (!index || is_named(after.columns[*index].name)) continue;
        throw Error{ErrorKind::needs_person,
                    fmt::format("table {}: column {}, which a transform changes or leaves out, is now {}",
                                after.name.display(), old.name, after.columns[*index].name),
                    "Give the new name in the connector's file, and run again."};
    }
}

}  // namespace

ShapedTable::ShapedTable(const Context& context, TableId id, const SinkState::Table& stored)
    : context_(context),
      id_(id),
      memory_(ShapeMemory::of(stored)),
      shape_(memory_.source ? find_shape(context.shapes, *memory_.source, memory_.entry)
                            : context.shapes.find(stored.name, memory_.entry)),
      held_(stored.schema),
      has_changed_(shape_ ? shape_->digest() != memory_.digest || shape_->name() != memory_.entry
                          : !memory_.is_unfit || memory_.follows_meanwhile) {}

ShapeMemory& ShapedTable::edit() {
    is_unsaved_ = true;
    return memory_;
}

void ShapedTable::save() {
    if (!std::exchange(is_unsaved_, false)) return;
    const bool is_plain = memory_.entry.empty() && memory_.digest == 0 && !memory_.is_unfit;
    context_.sink.remember(id_, is_plain ? memory_.note : memory_.encode());
}

bool ShapedTable::needs_whole_rows() {
    if (!needs_whole_rows_ && shape_ && memory_.source)
        needs_whole_rows_ = could_need_whole_rows(shape_, memory_.source);
    return needs_whole_rows_ == true || (shape_ && memory_.has_met_partial_row);
}

bool ShapedTable::takes_changes() const {
    return shape_ &&
           (memory_.follows_meanwhile || (!memory_.is_unfit && (memory_.copied || memory_.copy != Copy::none)));
}

// A table under another name, or in another mode, is another table.
bool ShapedTable::keeps_its_place() const {
    const bool keeps_name = memory_.as == as_of(*shape_) || held_->name == target_name(*shape_, memory_.source->name);
    return keeps_name && memory_.mode == shape_->mode;
}

const ShapePlan& ShapedTable::plan() {
    if (!plan_) plan_ = plan_shape(shape_, memory_.source, site_of(held_));
    return *plan_;
}

ShapePlan ShapedTable::plan_anew() {
    ShapeSite site{held_};
    if (shape_->common_columns)
        site.columns = context_.sink.columns_of(held_ ? held_->name : target_name(*shape_, memory_.source->name));
    ShapePlan plan = plan_shape(shape_, memory_.source, site);
    if (context_.refusals) throw_first(context_.refusals(plan.target));
    return plan;
}

// If the shape still does not fit when the next copy begins, that says why.
std::optional<ShapePlan> ShapedTable::try_plan() {
    try {
        return plan_anew();
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::needs_person) throw;
        return std::nullopt;
    }
}

void ShapedTable::note_shape() {
    edit().entry = shape_->name();
    memory_.digest = shape_->digest();
    memory_.as = as_of(*shape_);
    memory_.mode = shape_->mode;
}

Treatment ShapedTable::treatment_of(const SchemaPtr& schema) {
    if (!takes_changes()) return {};
    if (!memory_.source) memory_.source = schema;
    Treatment treatment{.plan = &plan(), .offset_base = memory_.offset_base};
    const bool awaits_copy = !memory_.copied && memory_.copy == Copy::none;
    treatment.notes_keys =
        memory_.copy == Copy::all_rows || (memory_.copy == Copy::whole && plan_->target->tenure.since);
    if (awaits_copy || (memory_.copy == Copy::all_rows && !memory_.copied && memory_.has_rows_kept)) {
        treatment.footing = Footing::rebuilding;
    } else if (memory_.copy == Copy::some_rows) {
        treatment.footing = Footing::some_rows;
    } else if (treatment.notes_keys || memory_.adopted) {
        treatment.footing = Footing::lenient;
    }
    if (!plan_->has_assured_key && !awaits_copy) treatment.keys = &keys_;
    return treatment;
}

void ShapedTable::make_unfit(std::string_view why) {
    if (!std::exchange(edit().is_unfit, true) && memory_.source)
        report::info(
            fmt::format("{}: {} will be copied again: {}", context_.sink_name, memory_.source->name.display(), why));
    invalidate();
}

bool ShapedTable::is_displaced(const TableSchema& source) const {
    if (!held_ || !is_split(context_.shapes) || !context_.shapes.find(source.name)) return false;
    const ShapePtr next = find_shape(context_.shapes, source);
    if (!next) return true;
    return (is_key_share(held_->tenure.owns) || is_key_share(next->owns)) &&
           (held_->tenure.owns != next->owns || held_->name != target_name(*next, source.name));
}

// Its rows go if others are to take their place, but never those that no copy would bring back. After a rename, a whole
// table is as one that was dropped.
void ShapedTable::vacate(const TableSchema& source) {
    SinkSession& sink = context_.sink;
    const Tenure& tenure = held_->tenure;
    const bool is_renamed = memory_.source && memory_.source->name != source.name;
    const bool stays = held_->name == target_name(*context_.shapes.find(source.name), source.name);
    if (is_renamed && !stays && !tenure.keeps_rows && !tenure.shares_columns) {
        sink.drop(id_);
        return;
    }
    if (!tenure.keeps_rows && (stays || (is_renamed && is_key_share(tenure.owns))) && sink.columns_of(held_->name)) {
        sink.begin_copy(held_);
        sink.finish_copy(held_);
    }
    sink.release(id_);
}

void ShapedTable::invalidate() {
    edit().copied = memory_.has_rows_kept = false;
    memory_.copy = Copy::none;
    if (is_changelog() && memory_.follows_meanwhile) return;
    stop_following();
    if (!is_changelog()) follow_meanwhile();
}

void ShapedTable::stop_following() {
    context_.sink.invalidate(id_);
    edit().follows_meanwhile = false;
    plan_.reset();
}

void ShapedTable::follow_meanwhile() {
    if (!shape_ || !held_ || !held_->tenure.keeps_rows || !keeps_its_place() || held_->tenure.owns != shape_->owns)
        return;
    std::optional<ShapePlan> next = try_plan();
    if (!next || !next->target->tenure.keeps_rows || !has_same_key(*held_, *next->target)) return;
    plan_ = std::move(next);
    warn_of_old_values(context_.sink_name, *held_, *plan_->target);
    context_.sink.begin_chunks(held_ = plan_->target, false);
    memory_.follows_meanwhile = true;
    note_shape();
}

// The old table is the user's from here on.
void ShapedTable::leave_old_place() {
    const bool has_gone = held_->tenure.keeps_rows && !context_.sink.columns_of(held_->name);
    if (keeps_its_place() && !has_gone && held_->tenure.owns == shape_->owns) return;
    if (keeps_its_place() && !has_gone && !shape_->owns.empty()) {
        open_to_sharing();
    } else {
        context_.sink.release(id_);
        held_ = nullptr;
    }
    memory_.copied = memory_.adopted = false;
    memory_.copy = Copy::none;
}

// The rows that are there must not be left outside the new predicate, as they would be if it reads a column of `set`.
void ShapedTable::open_to_sharing() {
    SinkSession& sink = context_.sink;
    const ShapePlan next = plan_anew();
    if (next.owns_by_source_columns && has_same_key(*held_, *next.target)) {
        sink.release(id_);
        sink.adopt(held_ = next.target);
        sink.invalidate(id_);
        return;
    }
    if (held_->tenure.keeps_rows) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("the old rows that {} keeps would not be inside its new `owns`", held_->name.display()),
                    "Give it another name at the target with `as`, or drop that table."};
    }
    // While the table is still the sink's alone, it may be given the new key too.
    auto emptied = std::make_shared<TableSchema>(held_->tenure.owns.empty() ? *next.target : *held_);
    emptied->tenure = held_->tenure;
    sink.begin_copy(emptied);
    sink.finish_copy(emptied);
    sink.release(id_);
    held_ = nullptr;
}

const TableSchema& ShapedTable::start_over(const SchemaPtr& schema, bool has_rows_kept) {
    shape_ = find_shape(context_.shapes, *schema, memory_.entry);
    check(shape_ != nullptr, "a sink was given a table that it does not take");
    if (memory_.source) refuse_escape(*shape_, *memory_.source, *schema);
    edit().source = schema;
    needs_whole_rows_.reset();
    if (held_) leave_old_place();
    if (held_ && memory_.digest != shape_->digest() && memory_.copied) {
        memory_.copied = false;
        stop_following();
    }
    plan_ = plan_anew();
    if (held_ && plan_->target->tenure.keeps_rows && !has_same_key(*held_, *plan_->target)) {
        throw Error{ErrorKind::needs_person,
                    fmt::format("table {} has another key, or another type in its key, than the old rows that {} keeps",
                                schema->name.display(), held_->name.display()),
                    "Give it another name at the target with `as`, or drop that table."};
    }
    if (held_) warn_of_old_values(context_.sink_name, *held_, *plan_->target);
    note_shape();
    memory_.is_unfit = has_changed_ = false;
    memory_.follows_meanwhile = is_changelog();
    memory_.has_rows_kept = has_rows_kept;
    keys_ = {};
    return *plan_->target;
}

void ShapedTable::add_notice(std::string_view op) {
    Piece piece;
    const Offset offset{memory_.offset_base + std::to_underlying(context_.offset)};
    piece.add({changelog_notice(plan(), op, offset, context_.time)}, 0);
    context_.sink.apply(piece);
}

void ShapedTable::begin_all_rows(Copy copy) {
    SinkSession& sink = context_.sink;
    const SchemaPtr target = plan_->target;
    memory_.copy = copy;
    if (copy == Copy::whole) memory_.copied = false;
    if (is_changelog()) {
        memory_.is_copied_again = held_ || (!target->tenure.shares_columns && sink.columns_of(target->name));
        sink.begin_copy(target);
        sink.finish_copy(target);
        if (memory_.is_copied_again) add_notice("copy");
    } else if (copy == Copy::whole && !target->tenure.keeps_rows) {
        sink.begin_copy(target);
    } else {
        if (copy == Copy::whole) sink.invalidate(id_);
        sink.begin_chunks(target, true);
    }
    held_ = target;
}

void ShapedTable::adopt() {
    context_.sink.adopt(held_ = plan_->target);
    memory_.copy = Copy::none;
    memory_.copied = memory_.adopted = true;
}

void ShapedTable::begin_some_rows(const SchemaPtr& schema) {
    if (!memory_.copied) return;
    if (!memory_.source) memory_.source = schema;
    if (!is_changelog()) context_.sink.begin_chunks(plan().target, false);
    edit().copy = Copy::some_rows;
    memory_.has_rows_kept = false;
}

void ShapedTable::end_copy(const SchemaPtr& schema, bool abandoned) {
    if (!takes_changes() || memory_.copy == Copy::none) return;
    if (!memory_.source) memory_.source = schema;
    const SchemaPtr& target = plan().target;
    const bool has_all_rows = !abandoned && memory_.copy != Copy::some_rows;
    if (is_changelog()) {
        if (has_all_rows && memory_.is_copied_again) add_notice("copied");
    } else if (memory_.copy == Copy::whole && !target->tenure.keeps_rows) {
        context_.sink.finish_copy(target);
    } else {
        if (has_all_rows && target->tenure.until) context_.sink.retire(target, context_.time, Retiring::leftovers);
        context_.sink.end_chunks(target, abandoned);
    }
    edit().copy = Copy::none;
    memory_.has_rows_kept = false;
    memory_.copied |= has_all_rows;
    memory_.adopted &= !has_all_rows;
}

void ShapedTable::alter(const SchemaPtr& before, const SchemaPtr& after) {
    if (!shape_) return;
    refuse_escape(*shape_, *before, *after);
    if (!held_) held_ = before;
    const bool is_right = takes_changes() && memory_.source && !is_changelog();
    const std::optional<ShapePlan> old = is_right ? std::optional{plan()} : std::nullopt;
    edit().source = after;
    plan_.reset();
    needs_whole_rows_.reset();
    if (const ShapePtr shape = find_shape(context_.shapes, *after, memory_.entry)) shape_ = shape;
    if (shape_->digest() != memory_.digest) follow_shape();
    if (shape_->digest() == memory_.digest) memory_.entry = shape_->name();
    if (!takes_changes() || plan_) return;
    if (std::optional<ShapePlan> next = is_changelog() ? plan_anew() : try_plan()) {
        follow_plan(*std::move(next), old ? &*old : nullptr);
    } else {
        make_unfit("its shape no longer fits it");
    }
}

bool ShapedTable::look_for_changes(bool at_target) {
    if (has_changed_ || !at_target || !takes_changes() || !shape_->common_columns) return has_changed_;
    const std::optional<std::vector<std::string>> columns = context_.sink.columns_of(held_->name);
    if (!columns || std::exchange(columns_seen_, *columns) == *columns) return false;
    return has_changed_ = *plan_shape(shape_, memory_.source, {held_, columns}).target != *held_;
}

// A changelog says what it was told at the time, so a new shape needs no copy of it. One that does not fit may be meant
// for a schema change that is next in the log.
void ShapedTable::follow_shape() {
    has_changed_ = false;
    plan_.reset();
    if (!shape_) {
        // Its claim stays, so that it can be taken up again.
        edit().is_unfit = true;
        memory_.follows_meanwhile = false;
        stop_following();
        invalidate();
        return;
    }
    const bool goes_on =
        is_changelog() && memory_.follows_meanwhile && keeps_its_place() && shape_->owns == held_->tenure.owns;
    if (shape_->digest() != memory_.digest && !goes_on) {
        if (is_changelog()) stop_following();
        make_unfit("its shape has changed");
        return;
    }
    edit().entry = shape_->name();
    if (!takes_changes() || !memory_.source) return;
    if (std::optional<ShapePlan> next = goes_on ? try_plan() : plan_anew()) follow_plan(*std::move(next), nullptr);
}

// A shared table's columns get no backfill, so one that is new to the sink is right only if it is new, and NULL, on
// both sides. The parts of a split sink do backfill their shares.
void ShapedTable::follow_plan(ShapePlan next, const ShapePlan* before) {
    const TableSchema& target = *next.target;
    if (held_ && !is_changelog()) {
        if (before != nullptr && !reads_same_columns(*before, next)) {
            make_unfit("another column has taken a name that its shape uses");
            return;
        }
        if (target.tenure.keeps_rows && !has_same_key(*held_, target)) {
            make_unfit("it has another key");
            return;
        }
        const auto is_as_it_must_be = [&](const Column& column) {
            if (const auto was = held_->index_of(column.id)) return held_->columns[*was].name == column.name;
            if (is_key_share(target.tenure.owns)) return column.backfill != Backfill::unknown;
            return column.backfill == Backfill::null &&
                   !std::ranges::contains(context_.sink.columns_of(held_->name).value_or(std::vector<std::string>{}),
                                          column.name);
        };
        const auto unfilled = target.tenure.shares_columns ? std::ranges::find_if_not(target.columns, is_as_it_must_be)
                                                           : target.columns.end();
        if (unfilled != target.columns.end()) {
            make_unfit(fmt::format("column {} is new to it", unfilled->name));
            return;
        }
    }
    if (held_) warn_of_old_values(context_.sink_name, *held_, target);
    if (held_ && target != *held_) context_.sink.alter(held_, next.target);
    held_ = next.target;
    plan_ = std::move(next);
    note_shape();
}

}  // namespace tailrace
