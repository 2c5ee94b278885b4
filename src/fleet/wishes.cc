#include "fleet/wishes.h"

#include <algorithm>
#include <ranges>

#include "control/jdbc_shape.h"
#include "control/names.h"

namespace tailrace::fleet {
namespace {

class SinkWish {
public:
    SinkWish(const std::string& connector, const Connectors& all, const Placement& placement, SourceRun& run,
             const DataDirectory& directory)
        : connector_(connector), all_(all), placement_(placement), run_(run), directory_(directory) {}

    [[nodiscard]] std::vector<TableId> tables_of(const std::string& member) const {
        return {std::from_range, std::views::keys(topics_of(member, placement_, run_.name(), directory_))};
    }

    // A sink is paused as a whole once each of its connectors is.
    bool carry_out(const std::string& sink, const std::stop_token& stop) {
        const auto runs = [&](const std::string& member) {
            return !all_.contains(member) || all_.at(member).wish == Wish::running;
        };
        if (std::ranges::none_of(placement_.members, runs)) {
            run_.set_pauses(sink, true, run_.view(sink).record.paused_tables);
            return true;
        }
        // From nothing, since a table may have passed from one connector to another.
        std::set<TableId> paused;
        for (const std::string& member : placement_.members) {
            if (!runs(member)) paused.insert_range(tables_of(member));
        }
        const std::vector<TableId> own = runs(connector_) ? std::vector<TableId>{} : tables_of(connector_);
        if (!own.empty()) run_.check_pause({Order::Kind::pause, run_.name(), sink, own}, stop);
        run_.set_pauses(sink, !runs(connector_) && run_.view(sink).record.paused, std::move(paused));
        if (runs(connector_)) run_.revive_sink(sink, stop);
        return runs(connector_) || !own.empty();
    }

private:
    const std::string& connector_;
    const Connectors& all_;
    const Placement& placement_;
    SourceRun& run_;
    const DataDirectory& directory_;
};

}  // namespace

std::map<TableId, std::string> topics_of(const std::string& connector, const Placement& placement,
                                         const std::string& source, const DataDirectory& directory) {
    std::vector<JdbcRoute> routes;
    for (const SinkRecord& sink : Catalog{directory.catalog(), Catalog::Access::read}.sinks_of(source)) {
        if (sink.name == placement.sink && !placement.is_source)
            routes = jdbc_routes(sink.definition.resolved().settings);
    }
    const auto index =
        static_cast<std::size_t>(std::ranges::find(placement.members, connector) - placement.members.begin());
    std::map<TableId, std::string> topics;
    for (const auto& [id, table] : captured_state(directory, source).tables) {
        const TableName& name = table.schema->name;
        if (index >= routes.size()) {
            topics[id] = source + "." + name.display();
        } else if (std::optional<std::string> topic = routes[index].topic_taken(name)) {
            topics[id] = *std::move(topic);
        }
    }
    return topics;
}

bool carry_out_wish(const std::string& connector, const Connectors& all, const Placement& placement,
                    Supervisor& supervisor, const DataDirectory& directory, const std::stop_token& stop) {
    const bool runs = all.at(connector).wish == Wish::running;
    const bool copies = runs && all.at(connector).copies_again;
    bool is_done = true;
    for (const std::string& source : placement.sources) {
        if (placement.is_source) {
            supervisor.serve({runs ? Order::Kind::resume : Order::Kind::pause, source}, stop);
            if (copies) supervisor.serve({Order::Kind::copy, source}, stop);
        } else if (const std::shared_ptr<SourceRun> run = supervisor.running(source)) {
            SinkWish wish{connector, all, placement, *run, directory};
            for (const std::string& part : placement.parts) is_done &= wish.carry_out(part, stop);
            if (!copies) continue;
            const bool is_alone = placement.members.size() == 1;
            const std::vector<TableId> tables = is_alone ? std::vector<TableId>{} : wish.tables_of(connector);
            if (!is_alone && tables.empty()) continue;
            for (const std::string& part : placement.parts)
                supervisor.serve({Order::Kind::copy, source, part, tables}, stop);
        } else {
            is_done = false;
        }
    }
    return is_done;
}

}  // namespace tailrace::fleet
