#include "pipeline/signal.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/report.h"
#include "base/text.h"
#include "pipeline/copy_queue.h"

namespace tailrace {
namespace {

using Json = nlohmann::json;

constexpr std::size_t most_data_bytes = std::size_t{1} << 20U;
constexpr int most_depth = 8;
constexpr const char* example = R"(Insert another, with data such as {"data-collections": ["public.orders"]}.)";

[[noreturn]] void refuse(const std::string& why, const std::string& remedy = example) {
    throw Error{ErrorKind::usage, why, remedy};
}

Json parse(std::string_view data) {
    if (data.size() > most_data_bytes) refuse("its data is over " + human_size(most_data_bytes));
    if (data.empty()) return Json::object();
    const auto limit_depth = [](int depth, Json::parse_event_t, Json&) {
        if (depth > most_depth) refuse(fmt::format("its data is nested more than {} deep", most_depth));
        return true;
    };
    Json parsed = Json::parse(data, limit_depth, false);
    if (!parsed.is_object()) refuse("its data is not a JSON object");
    return parsed;
}

const Json& list_at(const Json& data, const char* key) {
    static const Json none = Json::array();
    const auto found = data.find(key);
    if (found == data.end() || found->is_null()) return none;
    if (!found->is_array()) refuse(fmt::format("{} is not a list", key));
    return *found;
}

std::string text_of(const Json& value, std::string_view what) {
    if (!value.is_string()) refuse(fmt::format("{} is not a string", what));
    return value.get<std::string>();
}

// A collection is a table's name, with or without quotes, or else a regular expression for the whole of schema.table.
std::vector<TableId> tables_named(const CaptureState& state, const std::string& collection) {
    RE2::Options options{RE2::Quiet};
    options.set_case_sensitive(false);
    const RE2 pattern{collection, options};
    std::vector<TableId> named;
    std::vector<TableId> matched;
    for (const auto& [id, table] : state.tables) {
        const TableName& name = table.schema->name;
        const std::string plain = name.schema + "." + name.table;
        const bool is_named = collection == plain || collection == name.display() ||
                              collection == fmt::format(R"("{}"."{}")", name.schema, name.table);
        if (is_named) named.push_back(id);
        if (pattern.ok() && RE2::FullMatch(plain, pattern)) matched.push_back(id);
    }
    if (named.empty() && matched.empty()) {
        refuse(fmt::format("no captured table matches {:.200}", collection),
               "Name it as schema.table, or with a regular expression. `tailrace status` lists the tables.");
    }
    return named.empty() ? matched : named;
}

std::vector<TableId> tables_of(const CaptureState& state, const Json& data) {
    std::vector<TableId> tables;
    for (const Json& collection : list_at(data, "data-collections")) {
        for (const TableId id : tables_named(state, text_of(collection, "a data collection"))) {
            if (!std::ranges::contains(tables, id)) tables.push_back(id);
        }
    }
    return tables;
}

std::string condition_for(const CaptureState& state, const Json& data, TableId table) {
    for (const Json& each : list_at(data, "additional-conditions")) {
        if (!each.contains("data-collection") || !each.contains("filter"))
            refuse("an additional condition lacks its data-collection or its filter");
        if (std::ranges::contains(tables_named(state, text_of(each["data-collection"], "data-collection")), table))
            return text_of(each["filter"], "filter");
    }
    const auto for_all = data.find("additional-condition");
    return for_all == data.end() || for_all->is_null() ? "" : text_of(*for_all, "additional-condition");
}

void execute(const Json& data, Recorder& recorder) {
    std::vector<CopyRequest> requests;
    for (const TableId table : tables_of(recorder.state(), data))
        requests.push_back({.tables = {table}, .condition = condition_for(recorder.state(), data, table)});
    if (requests.empty()) refuse("it names no table");
    std::optional<Error> refusal;
    for (const CopyRequest& request : requests) {
        try {
            queue_copies(recorder, request, true);
        } catch (const Error& error) {
            if (error.kind() != ErrorKind::usage) throw;
            refusal = error;
        }
    }
    if (refusal) throw Error{*refusal};
}

void stop(const Json& data, Recorder& recorder) {
    const std::vector<TableId> tables = tables_of(recorder.state(), data);
    std::vector<CopyId> stopped;
    for (const CopyJob& job : recorder.state().jobs) {
        if (job.optional && !job.is_of_keys() && (tables.empty() || std::ranges::contains(tables, job.table)))
            stopped.push_back(job.id);
    }
    for (const CopyId copy : stopped) {
        if (recorder.state().find(copy) != nullptr) abandon_copy(recorder, copy);
    }
}

}  // namespace

void act_on(const Signal& signal, Recorder& recorder) {
    const std::string subject = fmt::format("signal {:.100}", signal.id);
    try {
        if (signal.type == "execute-snapshot") {
            execute(parse(signal.data), recorder);
        } else if (signal.type == "stop-snapshot") {
            stop(parse(signal.data), recorder);
        } else if (signal.type == "pause-snapshot" || signal.type == "resume-snapshot") {
            recorder.mark(mark::CopiesPaused{signal.type == "pause-snapshot"});
        } else if (signal.type == "log") {
            const Json data = parse(signal.data);
            const std::string message = data.contains("message") ? text_of(data["message"], "message") : "";
            report::info(fmt::format("{}: {:.1000}", subject, message));
        } else if (!signal.type.starts_with("snapshot-window-")) {  // Those are Debezium's notes to itself.
            refuse(fmt::format("its type is {:.100}", signal.type),
                   "Use execute-snapshot, stop-snapshot, pause-snapshot, resume-snapshot or log.");
        }
    } catch (const Error& error) {
        if (error.kind() != ErrorKind::usage) throw;
        report::warning(fmt::format("{} was not followed: {}", subject, error.message()), error.remedy());
    }
}

}  // namespace tailrace
