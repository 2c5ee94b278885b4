#include "server/metrics.h"

#include <fmt/format.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "records/properties.h"

namespace tailrace::server {
namespace {

std::string label(std::string_view name, const std::string& value) {
    using records::replace_all;
    return fmt::format(R"({}="{}")", name,
                       replace_all(replace_all(replace_all(value, "\\", "\\\\"), "\"", "\\\""), "\n", "\\n"));
}

// The samples of one metric must stand together.
class Exposition {
public:
    template <typename Number>
    void add(const std::string& name, std::string_view help, const std::string& labels, Number value) {
        std::string& text = families_[name];
        if (text.empty())
            text = fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help,
                               name.ends_with("_total") ? "counter" : "gauge");
        text +=
            labels.empty() ? fmt::format("{} {}\n", name, value) : fmt::format("{}{{{}}} {}\n", name, labels, value);
    }

    [[nodiscard]] std::string text() const {
        std::string all;
        for (const auto& [name, family] : families_) all += family;
        return all;
    }

private:
    std::map<std::string, std::string> families_;
};

void add_part(Exposition& out, const std::string& kind, const std::string& labels, const Progress& progress,
              Flow flow) {
    const std::string prefix = "tailrace_" + kind;
    for (std::uint8_t each = 0; each <= std::to_underlying(Activity::detached); ++each) {
        const auto activity = static_cast<Activity>(each);
        out.add(prefix + "_state", "1 for the state that it is in.",
                labels + "," + label("state", std::string(to_text(activity))), activity == progress.activity ? 1 : 0);
    }
    out.add(prefix + "_lag_seconds", "How far it is behind the source's commits.", labels, progress.lag_seconds);
    out.add(prefix + "_rows_total", "Rows copied and changed.", labels, flow.rows);
    out.add(prefix + "_warnings", "Warnings that stand.", labels, progress.warnings.size());
    out.add(prefix + "_tables", "Its tables.", labels, progress.tables.size());
    const auto count = [&](TablePhase phase) {
        return std::ranges::count_if(progress.tables, [&](const auto& each) { return each.second.phase == phase; });
    };
    out.add(prefix + "_tables_copying", "Tables whose copy has yet to end.", labels,
            count(TablePhase::waiting) + count(TablePhase::copying));
    if (kind == "sink")
        out.add(prefix + "_tables_paused", "Tables that are paused.", labels, count(TablePhase::paused));
}

void add_view(Exposition& out, const views::ViewStatus& view) {
    const std::string named = label("view", view.name);
    for (std::uint8_t each = 0; each <= std::to_underlying(views::ViewState::paused); ++each) {
        const auto state = static_cast<views::ViewState>(each);
        out.add("tailrace_view_state", "1 for the state that it is in.",
                named + "," + label("state", std::string(to_text(state))), state == view.state ? 1 : 0);
    }
    out.add("tailrace_view_lag_seconds", "How far it is behind its inputs.", named, view.lag_seconds);
    out.add("tailrace_view_rows", "Rows that it has, or as a stream has sent.", named, view.rows);
    out.add("tailrace_view_state_bytes", "The size of its state, before compression.", named, view.state_bytes);
    out.add("tailrace_view_late_rows_total", "Events that were dropped as late.", named, view.late_rows);
    out.add("tailrace_view_parked_rows", "Failing rows that it goes on without.", named, view.parked_rows);
}

void add_process(Exposition& out) {
    rusage used{};
    getrusage(RUSAGE_SELF, &used);
    const auto seconds = [](timeval time) {
        return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) / 1e6);
    };
    out.add("process_cpu_seconds_total", "User and system time.", {}, seconds(used.ru_utime) + seconds(used.ru_stime));
    std::int64_t pages = 0;
    std::int64_t resident = 0;
    if (std::ifstream{"/proc/self/statm"} >> pages >> resident)
        out.add("process_resident_memory_bytes", "Resident memory.", {}, resident * sysconf(_SC_PAGESIZE));
    out.add("tailrace_build_info", "Always 1.", label("version", TAILRACE_VERSION), 1);
}

}  // namespace

std::string to_metrics(const Reading& reading, const std::map<std::string, std::size_t>& connectors) {
    Exposition out;
    add_process(out);
    for (const auto& [state, count] : connectors)
        out.add("tailrace_connectors", "Connectors, by their state or their task's.", label("state", state), count);
    for (const SourceStatus& source : reading.sources) {
        const std::string named = label("source", source.name);
        add_part(out, "source", named, source.progress, reading.flow(source.name));
        out.add("tailrace_source_log_bytes", "The size of its log on the disk.", named, source.disk_bytes);
        if (const auto held = source.progress.held_bytes)
            out.add("tailrace_source_wal_held_bytes", "WAL, audit rows or commit log held at the source.", named,
                    *held);
        if (const auto room = source.progress.room_bytes)
            out.add("tailrace_source_wal_room_bytes", "How much more the source has room for.", named, *room);
        for (const views::ViewStatus& view : source.views) add_view(out, view);
        for (const SinkStatus& sink : source.sinks) {
            const std::string both = named + "," + label("sink", sink.name);
            add_part(out, "sink", both, sink.progress, reading.flow(source.name, sink.name));
            out.add("tailrace_sink_lag_entries", "Entries of the log that it lacks.", both, source.lag_entries(sink));
            out.add("tailrace_sink_parked_changes", "Changes that its target has refused.", both,
                    sink.progress.parked_changes);
        }
    }
    return out.text();
}

}  // namespace tailrace::server
