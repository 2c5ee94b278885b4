#include "control/operator.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "control/cluster_calls.h"
#include "control/control_socket.h"
#include "control/names.h"
#include "control/records.h"
#include "control/split_sink.h"
#include "control/status.h"
#include "control/sync.h"
#include "control/view_source.h"
#include "pipeline/pipeline.h"
#include "pipeline/split.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

// A process holds the lock while it checks its servers, before it listens.
constexpr auto patience_with_lock = 60s;

SavedSource to_saved(const DataDirectory& directory, const SourceRecord& record, ResolveAddress resolve) {
    const SyncRequest request = request_source(directory, record.name, record.definition, resolve);
    return {record.name, request.endpoint, request.settings.source, record.feed};
}

SyncRequest saved_request(const DataDirectory& directory, const Order& order, ResolveAddress resolve) {
    const Catalog catalog{directory.catalog(), Catalog::Access::read};
    const std::optional<SourceRecord> source = catalog.source(order.source);
    if (order.kind == Order::Kind::catch_up && order.source == views::source_name && order.sink.empty())
        return request_views(directory, resolve);
    if (!source) throw unknown_part(order.source, {});
    // With default options in place of the lost ones, it could publish tables that the user has left out.
    const auto expect_known = [](const std::string& name, const Definition& definition) {
        if (definition.origin != Definition::Origin::unknown) return;
        throw Error{ErrorKind::needs_person,
                    fmt::format("{} was last run by an older tailrace, which did not save its options", name),
                    "Run its `tailrace sync` once with this version, then give this command again."};
    };
    expect_known(source->name, source->definition);
    SyncRequest request = request_source(directory, source->name, source->definition, resolve);
    // Replacing the slot is for a run that asks for it.
    request.settings.capture.on_gap = GapPolicy::stop;
    request.settings.source.recopies_after_gap = false;
    for (const SinkRecord& sink : catalog.sinks_of(order.source)) {
        if (sink.absent && sink.name != order.sink) continue;
        expect_known(sink.name, sink.definition);
        request.targets.push_back(request_target(sink.name, sink.definition, resolve));
    }
    return request;
}

// So that the source is not read once for each part. Nothing if the part has none of them. One that is detached needs a
// request for every table.
std::optional<std::vector<TableId>> tables_for_part(const DataDirectory& directory, const SinkRecord& part,
                                                    const std::vector<TableId>& wanted, ResolveAddress resolve) {
    const auto is_it_detached = [&](const SinkStatus& sink) {
        return sink.name == part.name && is_detached(sink.progress);
    };
    if (part.detached || std::ranges::any_of(load_status(directory, part.source).sinks, is_it_detached)) return wanted;
    const Shapes shapes{request_target(part.name, part.definition, resolve).options.shapes, part.source};
    const CaptureState state = captured_state(directory, part.source);
    std::vector<TableId> tables;
    for (const auto& [id, table] : state.tables) {
        if ((wanted.empty() || std::ranges::contains(wanted, id)) && find_shape(shapes, *table.schema))
            tables.push_back(id);
    }
    if (wanted.empty() && tables.size() == state.tables.size()) return wanted;
    return tables.empty() ? std::nullopt : std::optional{tables};
}

}  // namespace

Operator::Operator(DataDirectory directory, ResolveAddress resolve, std::stop_token stop)
    : directory_(std::move(directory)), resolve_(resolve), stop_(std::move(stop)) {}

std::vector<SavedSource> Operator::sources(const std::string& name) const {
    std::vector<SavedSource> found;
    for (const SourceRecord& record : sources_named(directory_, name))
        found.push_back(to_saved(directory_, record, resolve_));
    return found;
}

std::vector<SavedSink> Operator::sinks(const std::string& name) const {
    std::vector<SavedSink> found;
    for (const SinkRecord& record : sinks_named(directory_, name)) {
        const TargetRequest target = request_target(record.name, record.definition, resolve_);
        found.push_back({record.name, target.endpoint, target.options, sources(record.source).at(0)});
    }
    return found;
}

CaptureState Operator::state(const std::string& source) const { return captured_state(directory_, source); }

void Operator::catch_up(const std::string& source, const std::string& sink) {
    give({Order::Kind::catch_up, source, sink});
}

void Operator::copy(const std::string& source, const CopyRequest& request, bool wait) {
    const auto give_to = [&](const std::string& sink, const std::vector<TableId>& tables) {
        give({Order::Kind::copy, source, sink, tables, request.condition, request.keys, request.rejoin, wait});
    };
    std::vector<SinkRecord> parts = Catalog{directory_.catalog(), Catalog::Access::read}.sinks_of(source);
    std::erase_if(parts,
                  [&](const SinkRecord& sink) { return sink.name == request.sink || !answers_to(sink, request.sink); });
    if (parts.empty()) give_to(request.sink, request.tables);
    for (const SinkRecord& part : parts) {
        if (const auto tables = tables_for_part(directory_, part, request.tables, resolve_))
            give_to(part.name, *tables);
    }
}

void Operator::give(const Order& order) {
    if (!directory_.exists()) throw unknown_part(order.source, {});
    if (const CommonPlace place = common_place(directory_.root())) {
        if (order.kind == Order::Kind::erase || order.kind == Order::Kind::compact) {
            throw Error{ErrorKind::needs_person, "a cluster's log is in Kafka, where nothing can be rewritten",
                        "Lower the source's `retention` until the changes have been freed, or drop the source."};
        }
        call_worker(*place.commons, {order}, stop_);
        place.commons->refresh(patience_with_lock);
        return;
    }
    const auto deadline = Clock::now() + patience_with_lock;
    std::optional<FileLock> lock;
    while (!(lock = directory_.try_lock())) {
        if (send_order(directory_, order, stop_)) return;
        if (Clock::now() > deadline) throw directory_.in_use_problem().error();
        sleep_for(interrupt_period, stop_);
    }
    if (!needs_running_source(order)) {
        serve_at_rest(directory_, order, resolve_, stop_);
        return;
    }
    // No one else would carry it out.
    Order awaited = order;
    awaited.wait = true;
    run_errand(saved_request(directory_, order, resolve_), awaited, stop_);
}

}  // namespace tailrace
