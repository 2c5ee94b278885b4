#include "pipeline/shaped_session.h"

#include <algorithm>
#include <ranges>

#include "pipeline/split.h"

namespace tailrace {
namespace {

constexpr std::chrono::seconds target_look_period{3};

// Without `as` or `owns`, one has taken the other's name at the source, which a sink knows how to follow.
bool collide(const ShapedTable& old, const TableShape& shape, const TableSchema& target) {
    if (!old.shape() || !old.held() || !old.memory().source || old.held()->name != target.name) return false;
    const std::string& owns = old.held()->tenure.owns;
    const bool is_meant =
        (!old.memory().as.empty() || shape.as) && old.shape()->tables.matches(old.memory().source->name, usual_schema);
    return owns.empty() != shape.owns.empty() || (owns == shape.owns && (is_meant || !owns.empty()));
}

}  // namespace

ShapedSession::ShapedSession(SinkSession& inner, const Shapes& shapes, std::string sink, ShapedTable::Refusals refusals)
    : inner_(inner), context_{inner, shapes, std::move(sink), std::move(refusals)}, state_(inner.state()) {
    // An earlier log's tables may be shaped.
    is_needed_ = !shapes.is_plain() || state_.has_predecessor ||
                 std::ranges::any_of(std::views::values(state_.tables), ShapeMemory::is_in);
    if (is_needed_) state_.tables = load(state_.tables);
    if (state_.checkpoint) reached_before_ = state_.checkpoint->cursor.offset;
}

std::map<TableId, SinkState::Table> ShapedSession::load(const std::map<TableId, SinkState::Table>& stored) {
    tables_.clear();
    displaced_.clear();
    std::map<TableId, SinkState::Table> taken;
    for (const auto& [id, its] : stored) {
        const ShapedTable& table = tables_.try_emplace(id, context_, id, its).first->second;
        if (table.shape()) taken[id] = table.memory().unshaped(its);
        if (const SchemaPtr& source = table.memory().source; source && table.is_displaced(*source))
            displaced_.push_back(source);
    }
    next_look_ = {};
    ++revision_;
    return taken;
}

std::map<TableId, SinkState::Table> ShapedSession::take_over() {
    std::map<TableId, SinkState::Table> tables = load(inner_.take_over());
    follow_changes();
    return tables;
}

void ShapedSession::join() {
    if (reached_before_ <= context_.offset) return;
    for (auto& [id, table] : tables_)
        table.edit().offset_base += std::to_underlying(reached_before_) - std::to_underlying(context_.offset);
    reached_before_ = {};
}

const ShapeMemory& ShapedSession::memory_of(TableId table) const {
    static const ShapeMemory none;
    const auto found = tables_.find(table);
    return found != tables_.end() ? found->second.memory() : none;
}

ShapePtr ShapedSession::shape_of(const TableSchema& schema) const {
    return find_shape(context_.shapes, schema, memory_of(schema.id).entry);
}

bool ShapedSession::takes(const TableSchema& schema) const { return shape_of(schema) != nullptr; }

bool ShapedSession::takes_every_change(TableId table) const {
    return memory_of(table).follows_meanwhile || (!is_needed_ && sends_events());
}

bool ShapedSession::depends_on_kept_rows(TableId table) const { return memory_of(table).has_rows_kept; }

bool ShapedSession::follows_the_target() const {
    return std::ranges::any_of(context_.shapes.entries(), &TableShape::common_columns);
}

std::set<TableId> ShapedSession::unfit() const {
    std::set<TableId> ids;
    for (const auto& [id, table] : tables_) {
        if (table.shape() && table.memory().is_unfit) ids.insert(id);
    }
    return ids;
}

std::set<TableId> ShapedSession::in_need_of_whole_rows() {
    std::set<TableId> ids;
    for (auto& [id, table] : tables_) {
        if (table.needs_whole_rows()) ids.insert(id);
    }
    return ids;
}

void ShapedSession::expect_entry_after(const mark::TableAltered& altered) const {
    expect_entry_after_rename(context_.shapes, altered.before->name, altered.after->name);
}

bool ShapedSession::is_displaced(const TableSchema& schema) const {
    const auto found = tables_.find(schema.id);
    return found != tables_.end() ? found->second.is_displaced(schema) : vacated_.contains(schema.id);
}

void ShapedSession::vacate(const TableSchema& schema) {
    if (auto table = tables_.extract(schema.id)) table.mapped().vacate(schema);
    vacated_.insert(schema.id);
    ++revision_;
}

// Few tables ever move a row with a large value to another key, so a share asks for the row store only once one has.
void ShapedSession::give_up(TableId table, std::string_view why) {
    ShapedTable& its = tables_.at(table);
    if (is_key_share(its.shape()->owns)) {
        its.edit().has_met_partial_row = true;
        ++revision_;
    }
    its.make_unfit(why);
}

bool ShapedSession::look_for_changes() {
    const bool at_target = Clock::now() >= next_look_;
    if (at_target) next_look_ = Clock::now() + target_look_period;
    bool any = false;
    for (auto& [id, table] : tables_) any |= table.look_for_changes(at_target);
    return any;
}

void ShapedSession::follow_changes() {
    for (auto& [id, table] : tables_) {
        if (table.look_for_changes(false)) table.follow_shape();
    }
}

ShapedTable& ShapedSession::start_over(const SchemaPtr& schema) {
    ShapedTable& table = tables_.try_emplace(schema->id, context_, schema->id).first->second;
    const TableSchema& target = table.start_over(schema, std::exchange(announced_, std::nullopt) == schema->id);
    for (const auto& [id, other] : tables_) {
        if (id != schema->id && collide(other, *table.shape(), target))
            throw share_a_target(other.memory().source->name, schema->name, target.name).error();
    }
    ++revision_;
    return table;
}

void ShapedSession::begin_chunks(const SchemaPtr& schema, bool all_rows) {
    if (all_rows) {
        start_over(schema).begin_all_rows(ShapeMemory::Copy::all_rows);
    } else {
        tables_.at(schema->id).begin_some_rows(schema);
    }
}

void ShapedSession::alter(const SchemaPtr& before, const SchemaPtr& after) {
    tables_.at(after->id).alter(before, after);
    ++revision_;
}

void ShapedSession::release(TableId table) {
    tables_.erase(table);
    inner_.release(table);
}

void ShapedSession::drop(TableId table) {
    const SchemaPtr held = tables_.at(table).held();
    tables_.erase(table);
    if (held && held->tenure.shares_columns && !is_key_share(held->tenure.owns)) {
        inner_.release(table);
    } else {
        inner_.drop(table);
    }
}

void ShapedSession::commit(const Checkpoint& checkpoint, bool durable) {
    for (auto& [id, table] : tables_) table.save();
    inner_.commit(checkpoint, durable);
    vacated_.clear();
}

// They name the source's tables and columns.
void ShapedSession::add_details(const std::vector<TableDetail>& details) {
    std::vector<TableDetail> plain = details;
    std::erase_if(plain, [&](const TableDetail& detail) { return memory_of(detail.table).digest != 0; });
    inner_.add_details(plain);
}

}  // namespace tailrace
