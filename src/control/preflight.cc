#include "control/preflight.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <future>
#include <set>

#include "control/claims.h"
#include "control/cluster_fit.h"
#include "control/jdbc_shape.h"
#include "control/names.h"
#include "control/source_log.h"
#include "control/view_source.h"
#include "log/common_files.h"
#include "log/commons.h"
#include "log/verify.h"
#include "pipeline/shape_memory.h"
#include "pipeline/shape_survey.h"

namespace tailrace {
namespace {

constexpr std::chrono::seconds brief_patience{2};

class Inspection {
public:
    Inspection(const SyncRequest& request, Depth depth, Patience patience, const std::stop_token& stop)
        : request_(request), name_(request.name()), depth_(depth), patience_(patience), stop_(stop) {}

    Preflight run() {
        add_local(request_.directory.check_writable());
        const bool is_in_cluster = static_cast<bool>(common_place(request_.directory.root()));
        if (is_in_cluster) judge_fit();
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
        if (state_is_known && depth_ != Depth::during_sync && !is_in_cluster)
            add_local(
                check_archive(request_.directory, name_, request_.settings, log_id_, depth_ == Depth::thorough, stop_));
        if (request_.settings.source.concealment.keys_only && !request_.targets.empty()) {
            add_local({{"a keys-only log has no rows for a target",
                        "Capture the database a second time, under another name, for its targets."}});
        }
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

    // A target that cannot be in a cluster keeps only itself from starting.
    void judge_fit() {
        SyncRequest part = request_;
        part.targets.clear();
        const Problems of_source = unfit_for_cluster(part);
        add_local(of_source);
        for (const TargetRequest& target : request_.targets) {
            part.targets = {target};
            Problems its = unfit_for_cluster(part);
            std::erase_if(its, [&](const Problem& problem) { return std::ranges::contains(of_source, problem); });
            add(Finding::Place::target, target.endpoint.label, its, false);
        }
    }

    void read_directory() {
        const DataDirectory& directory = request_.directory;
        if (!directory.exists()) return;
        if (depth_ == Depth::thorough && directory.in_use()) add_local({directory.in_use_problem()});
        const Catalog catalog{directory.catalog(), Catalog::Access::read};
        sources_ = catalog.sources();
        std::erase_if(sources_, [](const SourceRecord& source) { return is_views(source.label); });
        sinks_ = catalog.sinks();
        result_.source = catalog.source(name_);
        if (!sources_.empty() && !request_.name_was_given && !result_.source) {
            add_local(
                {{fmt::format("data directory {} belongs to another source, {} ({})", directory.root().string(),
                              sources_[0].name, sources_[0].label),
                  fmt::format(
                      "Give another --data. To go on with that source pass --name {}, or to add this one, --name {}.",
                      sources_[0].name, name_)}});
        }
        if (std::ranges::contains(sinks_, name_, &SinkRecord::name)) {
            add_local({{fmt::format("the name {} is taken by a sink", name_), "Give the source another name."}});
        }
        if (result_.source && is_views(result_.source->label) != is_views(request_.endpoint.label)) {
            add_local({{fmt::format("the name {} is taken by this directory's views", name_),
                        "Give the source another name."}});
        }
        if (!common::log_exists(directory.log(name_))) return;
        const std::unique_ptr<Log> log = common::open_log(directory.log(name_), {}, stop_);
        if (depth_ == Depth::thorough) verify_log(*log);
        state_ = CaptureState::read(*log);
        log_begin_ = log->begin();
        log_id_ = log->id();
    }

    // A sink from a file is known by its name, and may move. One from the command line is known by its address.
    SinkRecord record_for(const TargetRequest& target, std::set<std::string>& taken) {
        const std::string& label = target.endpoint.label;
        const auto at_address = std::ranges::find(sinks_, label, &SinkRecord::label);
        if (target.name.empty()) {
            if (at_address != sinks_.end()) return *at_address;
            SinkRecord sink{name_from(target.endpoint.database), name_, {}, {}, log_begin_};
            const std::string stem = sink.name.substr(0, longest_name - 4);
            for (int number = 2; !taken.insert(sink.name).second; ++number)
                sink.name = fmt::format("{}_{}", stem, number);
            return sink;
        }
        if (at_address != sinks_.end() && at_address->name != target.name) {
            add(Finding::Place::target, label,
                {{fmt::format("sink {} has the address of sink {}, {}", target.name, at_address->name, label),
                  fmt::format("Keep the name {0}, or run `tailrace drop {0}` first.", at_address->name)}},
                false);
        }
        if (std::ranges::contains(sources_, target.name, &SourceRecord::name)) {
            add_local({{fmt::format("the name {} is taken by a source", target.name), "Give the sink another name."}});
        }
        const auto known = std::ranges::find(sinks_, target.name, &SinkRecord::name);
        return known != sinks_.end() ? *known : SinkRecord{target.name, name_, {}, {}, log_begin_};
    }

    // Such a sink is left out only with an error of its own.
    [[nodiscard]] bool is_declared(const std::string& sink) const {
        if (!is_views(request_.endpoint.label)) return false;
        try {
            return std::ranges::contains(views::DefinitionFile{request_.directory.root()}.read().sinks, sink,
                                         &views::DeclaredSink::name);
        } catch (const Error&) {
            return false;  // The survey says what is wrong with the file.
        }
    }

    void name_sinks() {
        std::set<std::string> taken{name_};
        for (const SourceRecord& source : sources_) taken.insert(source.name);
        for (const SinkRecord& sink : sinks_) taken.insert(sink.name);
        std::erase_if(sinks_, [&](const SinkRecord& sink) { return sink.source != name_; });
        for (const TargetRequest& target : request_.targets) {
            if (std::ranges::contains(result_.sinks, target.endpoint.label, &SinkRecord::label)) {
                throw Error{ErrorKind::usage, fmt::format("target {} is given twice", target.endpoint.label),
                            "Give each target once."};
            }
            SinkRecord& sink = result_.sinks.emplace_back(record_for(target, taken));
            sink.definition = target.definition;
            sink.label = target.endpoint.label;
        }
        for (const SinkRecord& sink : sinks_) {
            if (std::ranges::contains(result_.sinks, sink.name, &SinkRecord::name)) continue;
            result_.absent_sinks.push_back(sink);
            if (sink.detached || is_declared(sink.name)) continue;
            add_local({Problem::warning(
                fmt::format("sink {} ({}) is not among the targets, and the log is kept for it past any retention",
                            sink.name, sink.label),
                fmt::format("If it is gone for good, run `tailrace drop {}`.", sink.name))});
        }
    }

    [[nodiscard]] Feed feed_from(const std::string& identity) const {
        return {.log = log_id_,
                .source_identity = identity,
                .source_name = name_,
                .database = request_.endpoint.database,
                .folder = request_.directory.source(name_)};
    }

    void survey_servers() {
        const std::unique_ptr<Source> source = request_.make_source();
        const bool capturing = depth_ != Depth::before_sync && is_being_run(request_.directory, name_);
        Survey survey = source->survey(state_, capturing, stop_);
        if (request_.settings.capture.confirm_for_sinks && !request_.settings.confirms_archived && !capturing &&
            state_.position.encoded.empty() && !survey.identity.empty()) {
            result_.inheritance = find_inheritance(*source, survey.identity);
            if (result_.inheritance) survey = source->survey(result_.inheritance->state, false, stop_);
        }
        // A worker that has yet to hear that it lost the source may have gone on since the log was read.
        if (survey.has_gap && common_place(request_.directory.root()) &&
            captured_state(request_.directory, name_).position != state_.position) {
            add_local({{"another worker is still writing its log", {}, {}, Problem::Severity::passing}});
            return;
        }
        const bool was_synced = result_.source && result_.source->label == request_.endpoint.label;
        add(Finding::Place::source, request_.endpoint.label, survey.problems, was_synced);
        result_.source_identity =
            survey.identity.empty() && was_synced ? result_.source->feed.source_identity : survey.identity;
        result_.lineage = survey.lineage;

        Feed feed = feed_from(result_.source_identity);
        feed.lineage = survey.lineage;
        feed.skips_copies = request_.settings.source.skip_first_copy;
        if (patience_ != Patience::none) survey_targets(feed, survey);
    }

    // Side by side, so that those that do not answer hold the others up only once.
    void survey_targets(const Feed& feed, const Survey& survey) {
        struct Asked {
            std::size_t index = 0;
            std::stop_source given_up;
            std::future<Problems> answer;
        };
        std::deque<Asked> all;
        for (std::size_t i = 0; i < request_.targets.size(); ++i) {
            if (result_.sinks[i].paused && depth_ == Depth::before_sync) continue;
            Asked& asked = all.emplace_back(i);
            asked.answer = std::async(std::launch::async, [&, &target = request_.targets[i], stop = asked.given_up] {
                const std::stop_callback follow{stop_, [&] { stop.request_stop(); }};
                Problems problems = survey_shaped(*target.make_sink(), {target.options.shapes, name_}, feed,
                                                  survey.tables, survey.instance, stop.get_token());
                problems.append_range(idle_jdbc_topics(target.definition, survey.tables));
                return problems;
            });
        }
        const auto deadline = Clock::now() + brief_patience;
        for (Asked& asked : all) {
            const SinkRecord& sink = result_.sinks[asked.index];
            const auto before = std::ranges::find(sinks_, sink.label, &SinkRecord::label);
            const bool was_synced = before != sinks_.end();
            if (patience_ == Patience::brief && was_synced && before->definition == sink.definition &&
                asked.answer.wait_until(deadline) == std::future_status::timeout) {
                asked.given_up.request_stop();
            } else {
                add(Finding::Place::target, sink.label, asked.answer.get(), was_synced);
            }
        }
    }

    // A target that cannot be asked may be the one that is furthest behind, so the source must wait for it.
    std::optional<Inheritance> find_inheritance(Source& source, const std::string& identity) {
        std::map<std::string, SinkState> left;
        try {
            for (std::size_t i = 0; i < request_.targets.size(); ++i) {
                if (auto state = request_.targets[i].make_sink()->predecessor(feed_from(identity), stop_)) {
                    left[result_.sinks[i].name] = unshaped(*std::move(state));
                }
            }
            // The source has not waited for a sink that was detached. Such a one is left to rejoin.
            std::optional<Inheritance> from_all = inherit(source, identity, left);
            for (std::optional<Inheritance> some = from_all; some; some = inherit(source, identity, left)) {
                if (!source.survey(some->state, false, stop_).has_gap) return some;
                left.erase(some->state.awaited.front().sink);
            }
            return from_all;
        } catch (const Error& error) {
            add_local({Problem::from(error.within("with ack: sinks, a new log starts from what every sink has"))});
            return std::nullopt;
        }
    }

    const SyncRequest& request_;
    const std::string& name_;
    const Depth depth_;
    const Patience patience_;
    const std::stop_token& stop_;
    std::vector<SourceRecord> sources_;
    std::vector<SinkRecord> sinks_;
    CaptureState state_;
    LogId log_id_;
    Offset log_begin_{};
    Preflight result_;
};

}  // namespace

std::optional<Error> Preflight::refusal(const std::string& target_label) const {
    for (const Finding& finding : findings) {
        const bool of_target = finding.place == Finding::Place::target;
        if (finding.blocks() && (of_target ? finding.label == target_label : target_label.empty())) {
            return finding.problem.error();
        }
    }
    return std::nullopt;
}

void tell_targets_apart(Preflight& preflight) {
    if (preflight.sinks.size() < 2) return;
    for (Finding& finding : preflight.findings) {
        if (finding.place == Finding::Place::target && !finding.problem.message.contains(finding.label))
            finding.problem.message.insert(0, finding.label + ": ");
    }
}

Preflight run_preflight(const SyncRequest& request, Depth depth, const std::stop_token& stop) {
    return run_preflight_with(Patience::full, request, depth, stop);
}

Preflight run_preflight_with(Patience patience, const SyncRequest& request, Depth depth, const std::stop_token& stop) {
    return Inspection{request, depth, patience, stop}.run();
}

}  // namespace tailrace
