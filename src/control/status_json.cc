#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "control/status.h"

#include "log/common_files.h"

namespace tailrace {
namespace {

using Json = nlohmann::ordered_json;

constexpr int status_format = 1;
constexpr std::array<std::string_view, 8> activity_names{"starting", "copying", "streaming", "retrying",
                                                         "stopped",  "failed",  "paused",    "detached"};

Json common_fields(const std::string& name, const std::string& label, const Progress& progress) {
    Json fields{{"name", name},
                {"address", label},
                {"state", to_text(progress.activity)},
                {"lag_seconds", std::round(progress.lag_seconds * 1000) / 1000},
                {"rows", total_rows(progress)},
                {"error", nullptr}};
    if (progress.error)
        fields["error"] = {{"message", progress.error->message()}, {"remedy", progress.error->remedy()}};
    fields["warnings"] = Json::array();
    for (const Problem& warning : progress.warnings) fields["warnings"].push_back(warning.message);
    fields["remedies"] = Json::array();
    for (const Problem& warning : progress.warnings) fields["remedies"].push_back(warning.fix());
    return fields;
}

Json tables_of(const Progress& progress, bool of_sink) {
    Json tables = Json::array();
    for (const auto& [id, table] : progress.tables) {
        tables.push_back({{"name", table.name},
                          {"id", std::to_underlying(id)},
                          {"state", to_text(table.phase, of_sink)},
                          {"rows", table.rows},
                          {"expected_rows", table.expected_rows}});
        if (!of_sink) tables.back()["copies_queued"] = table.copies_queued;
    }
    return tables;
}

Progress read_progress(const Json& fields) {
    Progress progress{.lag_seconds = fields.at("lag_seconds").get<double>()};
    const auto* activity = std::ranges::find(activity_names, fields.at("state").get<std::string>());
    if (activity != activity_names.end()) progress.activity = static_cast<Activity>(activity - activity_names.begin());
    if (const Json& error = fields.at("error"); error.is_object()) {
        progress.error = Error{ErrorKind::needs_person, error.at("message").get<std::string>(),
                               error.at("remedy").get<std::string>()};
    }
    for (const Json& table : fields.at("tables")) {
        const auto state = table.at("state").get<std::string>();
        TablePhase phase = state == "waiting" ? TablePhase::waiting : TablePhase::current;
        if (state == "copying") phase = TablePhase::copying;
        if (state == "paused") phase = TablePhase::paused;
        progress.tables[TableId{table.at("id").get<std::uint64_t>()}] = {
            table.at("name").get<std::string>(), phase, table.at("rows").get<std::uint64_t>(), 0,
            table.value("copies_queued", std::uint64_t{0})};
    }
    const Json remedies = fields.value("remedies", Json::array());
    for (const Json& warning : fields.value("warnings", Json::array())) {
        const std::size_t index = progress.warnings.size();
        progress.warnings.push_back(
            {warning.get<std::string>(), index < remedies.size() ? remedies[index].get<std::string>() : ""});
    }
    progress.parked_changes = fields.value("parked_changes", std::uint64_t{0});
    return progress;
}

SourceStatus from_json(const Json& file) {
    const Json& source = file.at("sources").at(0);
    SourceStatus status{.label = source.at("address").get<std::string>(), .progress = read_progress(source)};
    status.log_end = Offset{source.value("log_end", std::uint64_t{0})};
    status.disk_bytes = source.value("disk_bytes", std::uint64_t{0});
    status.progress.position = {source.at("position").get<std::string>()};
    if (const Json& held = source.at("wal_held_bytes"); held.is_number())
        status.progress.held_bytes = held.get<std::uint64_t>();
    if (const Json room = source.value("wal_room_bytes", Json{}); room.is_number())
        status.progress.room_bytes = room.get<std::uint64_t>();
    for (const Json& sink : file.at("sinks")) {
        status.sinks.push_back(
            {sink.at("name").get<std::string>(), sink.at("address").get<std::string>(), read_progress(sink)});
        status.sinks.back().progress.offset = Offset{sink.at("offset").get<std::uint64_t>()};
    }
    return status;
}

}  // namespace

std::string_view to_text(Activity activity) { return activity_names[std::to_underlying(activity)]; }

std::string_view to_text(TablePhase phase, bool of_sink) {
    if (phase == TablePhase::current) return of_sink ? "consistent" : "streaming";
    if (phase == TablePhase::paused) return "paused";
    return phase == TablePhase::waiting ? "waiting" : "copying";
}

std::string to_json(const std::vector<SourceStatus>& sources) {
    Json all{{"format", status_format},  {"running", false},       {"disk_bytes", 0},
             {"sources", Json::array()}, {"sinks", Json::array()}, {"views", Json::array()}};
    for (const SourceStatus& source : sources) {
        if (source.running) all["running"] = true;
        if (!source.views.empty()) all["views"] = Json::parse(views::to_json(source.views));
        all["disk_bytes"] = all["disk_bytes"].get<std::uint64_t>() + source.disk_bytes;
        Json fields = common_fields(source.name, source.label, source.progress);
        if (!source.worker.empty()) fields["worker"] = source.worker;
        fields["position"] = source.progress.position.display();
        fields["log_end"] = std::to_underlying(source.log_end);
        fields["wal_held_bytes"] = source.progress.held_bytes ? Json(*source.progress.held_bytes) : Json();
        fields["wal_room_bytes"] = source.progress.room_bytes ? Json(*source.progress.room_bytes) : Json();
        fields["disk_bytes"] = source.disk_bytes;
        fields["tables"] = tables_of(source.progress, false);
        all["sources"].push_back(std::move(fields));
        for (const SinkStatus& sink : source.sinks) {
            fields = common_fields(sink.name, sink.label, sink.progress);
            fields["source"] = source.name;
            if (!sink.worker.empty()) fields["worker"] = sink.worker;
            fields["offset"] = std::to_underlying(sink.progress.offset);
            fields["lag_entries"] = source.lag_entries(sink);
            fields["parked_changes"] = sink.progress.parked_changes;
            fields["tables"] = tables_of(sink.progress, true);
            all["sinks"].push_back(std::move(fields));
        }
    }
    return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

SourceStatus load_status(const DataDirectory& directory, const std::string& source) {
    try {
        const Json file = Json::parse(common::read_notice(directory.status(source)).value_or(""));
        return file.at("format") == status_format ? from_json(file) : SourceStatus{};
    } catch (const Json::exception&) {
        return {};
    }
}

}  // namespace tailrace
