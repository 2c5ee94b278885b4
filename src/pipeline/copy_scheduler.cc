#include "pipeline/copy_scheduler.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/report.h"
#include "pipeline/chunk_merge.h"
#include "pipeline/copy_queue.h"

namespace tailrace {

using namespace std::chrono_literals;

CopyScheduler::CopyScheduler(const CaptureParts& parts)
    : parts_(parts),
      printer_(parts.source.traits().chunks ? parts.session.open_chunk_reader({}) : nullptr),
      choose_again_(50ms) {
    parts_.recorder.set_tap([this](const ChangeBatch& batch) { tap(batch); });
}

CopyScheduler::~CopyScheduler() { parts_.recorder.set_tap({}); }

bool CopyScheduler::step() {
    if (!current_ && parts_.state().jobs.empty()) return false;
    if (chosen_at_ != parts_.recorder.table_revision() || choose_again_.due()) {
        make_way();
        chosen_at_ = parts_.recorder.table_revision();
        std::erase_if(setbacks_, [&](const auto& each) { return parts_.state().find(each.first) == nullptr; });
        const CopyJob* chosen = choose();
        if (current_ && (chosen == nullptr || chosen->id != current_->id())) current_.reset();
        if (!current_ && chosen != nullptr) current_ = std::make_unique<ChunkedCopy>(parts_, chosen->id);
    }
    if (!current_) return false;
    const CopyId id = current_->id();
    ChunkedCopy::Step outcome = ChunkedCopy::Step::start_over;
    try {
        outcome = current_->step();
    } catch (const CopyFailure& error) {
        fail(id, error);
    }
    if (outcome == ChunkedCopy::Step::waiting) return false;
    if (outcome == ChunkedCopy::Step::progressed) {
        setbacks_.erase(id);
        return false;
    }
    current_.reset();
    if (outcome != ChunkedCopy::Step::table_changed) return false;
    setbacks_[id].until = Clock::now() + setbacks_[id].backoff.failed();
    return true;
}

bool CopyScheduler::has_work() const {
    return std::ranges::any_of(parts_.state().jobs, [&](const CopyJob& job) { return is_work(job); });
}

Problems CopyScheduler::warnings() const {
    Problems warnings;
    for (const auto& [id, setback] : setbacks_) {
        if (setback.warning && parts_.state().find(id) != nullptr) warnings.push_back(*setback.warning);
    }
    return warnings;
}

bool CopyScheduler::is_work(const CopyJob& job) const {
    const CaptureState& state = parts_.state();
    return state.find(job.table)->schema->key_kind == KeyKind::strict && !state.is_paused(job) &&
           !parts_.session.is_suspended(job.table);
}

// Someone is waiting for a copy of a few keys, so it goes first. Otherwise a copy that has begun is finished first.
const CopyJob* CopyScheduler::choose() const {
    const auto rank = [&](const CopyJob& job) {
        return std::tuple{job.is_of_keys(), current_ && current_->id() == job.id, job.begun};
    };
    const auto now = Clock::now();
    const CopyJob* best = nullptr;
    for (const CopyJob& job : parts_.state().jobs) {
        if (best != nullptr && rank(job) <= rank(*best)) continue;
        const auto setback = setbacks_.find(job.id);
        if (!is_work(job) || parts_.session.is_changing(job.table) ||
            (setback != setbacks_.end() && now < setback->second.until) ||
            (!job.begun && parts_.state().job_under_way(job.table) != nullptr)) {
            continue;
        }
        best = &job;
    }
    return best;
}

// A paused copy must not hold up another of its table. It goes to the back of the queue, and will start afresh.
void CopyScheduler::make_way() {
    const CaptureState& state = parts_.state();
    if (!state.copies_paused) return;
    for (const CopyJob& paused : std::vector{state.jobs}) {
        const auto waits = [&](const CopyJob& job) { return job.table == paused.table && !state.is_paused(job); };
        if (!paused.begun || !state.is_paused(paused) || std::ranges::none_of(state.jobs, waits)) continue;
        abandon_copy(parts_.recorder, paused.id);
        queue_copies(parts_.recorder, {{paused.table}, paused.audience, paused.condition}, true);
    }
}

void CopyScheduler::fail(CopyId id, const Error& error) {
    const CopyJob& job = *parts_.state().find(id);
    const std::string subject = "the copy of " + parts_.state().find(job.table)->schema->name.display();
    const bool passing = error.kind() == ErrorKind::passing;
    if (job.optional && !passing) {
        const Problem why{fmt::format("gave up {}: {}", subject, error.message()),
                          error.remedy().empty() ? "Mend that, and ask again." : error.remedy()};
        report::warning(parts_.options.name + ": " + why.message, why.remedy);
        parts_.progress.with([&](Progress& shown) { shown.tables[job.table].given_up = why; });
        abandon_copy(parts_.recorder, id);
        return;
    }
    if (parts_.options.once && !passing) throw error.within(subject);
    Setback& setback = setbacks_[id];
    setback.until = Clock::now() + setback.backoff.failed();
    setback.warning = Problem::warning(fmt::format("{} is held up: {}", subject, error.message()), error.remedy());
}

void CopyScheduler::tap(const ChangeBatch& batch) {
    if (std::ranges::any_of(batch.columns, &ColumnView::has_absent)) {
        for (Change change{&batch}; change.index < batch.size; ++change.index) {
            if (arrives_incomplete(change)) revisit(change);
        }
    }
    const CopyJob* job = parts_.state().job_under_way(batch.schema->id);
    if (current_ && job != nullptr && job->id == current_->id()) current_->take(batch);
}

// A row may move from ahead of the scan to behind it, and only the source can tell which keys are where. Once the scan
// is done, a sink has the row that moved, unless that was itself still to be revisited.
void CopyScheduler::revisit(const Change& change) {
    const TableSchema& schema = change.schema();
    const CopyJob* job = parts_.state().job_under_way(schema.id);
    if (job == nullptr) return;
    if (job->scanned && change.op() == Op::update &&
        !std::ranges::contains(job->revisit, key_text(*printer_, schema, change.origin()))) {
        return;
    }
    if (job->revisit.size() >= 2 * most_keys_in_a_copy) {
        parts_.recorder.mark(mark::TableStale{schema.id, "too many of its rows changed their keys during a copy"});
    } else {
        parts_.recorder.mark(mark::RevisitWanted{schema.id, key_text(*printer_, schema, change.row())});
    }
}

}  // namespace tailrace
