#include "control/preflight.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "log/verify.h"

namespace tailrace {
namespace {

class Inspection {
public:
    Inspection(const SyncRequest& request, Depth depth, const std::stop_token& stop)
        : request_(request), name_(request.settings.source.name), depth_(depth), stop_(stop) {}

    Preflight run() {
        add_local(request_.directory.check_writable());
        bool state_is_known = false;
        try {
            read_directory();
            state_is_known = true;
        } catch (const Error& error) {
            add_local({Problem::from(error)});
        }
        name_sinks();
        // Without its log, a sync's own slot and rows would look like someone else's.
        if (state_is_known) survey_servers();
        return std::move(result_);
    }

private:
    void add_local(const Problems& problems) {
        for (const Problem& problem : problems) result_.findings.push_back({.problem = problem});
    }

    void add(Finding::Place place, const std::string& label, const Problems& problems, bool was_synced) {
        for (const Problem& problem : problems) {
            result_.findings.push_back(
                {place, label, problem, was_synced && problem.severity == Problem::Severity::passing});
        }
    }

    void read_directory() {
        const DataDirectory& directory = request_.directory;
        if (!directory.exists()) return;
        if (depth_ == Depth::thorough && directory.in_use()) add_local({directory.in_use_problem()});
        const Catalog catalog{directory.catalog(), Catalog::Access::read};
        sources_ = catalog.sources();
        sinks_ = catalog.sinks();
        if (!sources_.empty() && !request_.name_was_given &&
            !std::ranges::contains(sources_, name_, &SourceRecord::name)) {
            add_local(
                {{fmt::format("data directory {} belongs to another source, {} ({})", directory.root().string(),
                              sources_[0].name, sources_[0].label),
                  fmt::format(
                      "Give another --data. To go on with that source pass --name {}, or to add this one, --name {}.",
                      sources_[0].name, name_)}});
        }
        if (std::ranges::contains(sinks_, name_, &SinkRecord::name)) {
            add_local({{fmt::format("the name {} is taken by a sink", name_), "Choose another --name."}});
        }
        if (!local_log_exists(directory.log(name_))) return;
        const std::unique_ptr<Log> log = open_local_log(directory.log(name_));
        if (depth_ == Depth::thorough) verify_log(*log);
        state_ = CaptureState::read(*log);
        log_id_ = log->id();
    }

    void name_sinks() {
        std::set<std::string> taken{name_};
        for (const SourceRecord& source : sources_) taken.insert(source.name);
        for (const SinkRecord& sink : sinks_) taken.insert(sink.name);
        std::erase_if(sinks_, [&](const SinkRecord& sink) { return sink.source != name_; });
        for (const Endpoint& target : request_.targets) {
            if (std::ranges::contains(result_.sinks, target.label, &SinkRecord::label)) {
                throw Error{ErrorKind::usage, fmt::format("target {} is given twice", target.label),
                            "Give each target once."};
            }
            const auto known = std::ranges::find(sinks_, target.label, &SinkRecord::label);
            SinkRecord sink =
                known != sinks_.end() ? *known : SinkRecord{name_from(target.database), name_, {}, target.label};
            const std::string stem = sink.name.substr(0, longest_name - 4);
            for (int number = 2; known == sinks_.end() && !taken.insert(sink.name).second; ++number) {
                sink.name = fmt::format("{}_{}", stem, number);
            }
            sink.secret_address = target.secret_address;
            result_.sinks.push_back(std::move(sink));
        }
        for (const SinkRecord& sink : sinks_) {
            if (std::ranges::contains(result_.sinks, sink.name, &SinkRecord::name)) continue;
            result_.absent_sinks.push_back(sink);
            add_local(
                {{fmt::format("sink {} ({}) is not among the targets, and the log is kept for it past any retention",
                              sink.name, sink.label),
                  fmt::format("If it is gone for good, run `tailrace drop {}`.", sink.name),
                  {},
                  Problem::Severity::warning}});
        }
    }

    void survey_servers() {
        const Endpoint& source = request_.source;
        const bool capturing = depth_ == Depth::thorough && FileLock::is_held(request_.directory.running(name_));
        const Survey survey = source.make_source(request_.settings.source)->survey(state_, capturing, stop_);
        const auto record = std::ranges::find(sources_, name_, &SourceRecord::name);
        const bool was_synced = record != sources_.end() && record->label == source.label;
        add(Finding::Place::source, source.label, survey.problems, was_synced);
        result_.source_identity =
            survey.identity.empty() && was_synced ? record->feed.source_identity : survey.identity;
        result_.lineage = survey.lineage;

        for (const Endpoint& target : request_.targets) {
            const Problems problems = target.make_sink(request_.sink_options)
                                          ->survey({log_id_, result_.source_identity, survey.lineage,
                                                    request_.settings.source.skip_first_copy},
                                                   survey.tables, survey.instance, stop_);
            add(Finding::Place::target, target.label, problems,
                std::ranges::contains(sinks_, target.label, &SinkRecord::label));
        }
    }

    const SyncRequest& request_;
    const std::string& name_;
    const Depth depth_;
    const std::stop_token& stop_;
    std::vector<SourceRecord> sources_;
    std::vector<SinkRecord> sinks_;
    CaptureState state_;
    LogId log_id_;
    Preflight result_;
};

}  // namespace

Preflight run_preflight(const SyncRequest& request, Depth depth, const std::stop_token& stop) {
    return Inspection{request, depth, stop}.run();
}

}  // namespace tailrace
