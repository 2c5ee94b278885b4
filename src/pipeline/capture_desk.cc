#include "pipeline/capture_desk.h"

#include <algorithm>

#include "base/error.h"

namespace tailrace {
namespace {

using namespace std::chrono_literals;

constexpr auto stuck_after = 5s;

}  // namespace

void CaptureDesk::turn_down(Errand& errand) {
    errand.answer.set_exception(
        std::make_exception_ptr(Error{ErrorKind::needs_person, "the source is not being captured",
                                      "`tailrace status` says why. Get it going, then ask again."}));
}

std::future<Offset> CaptureDesk::request_copy(CopyRequest request) { return post(std::move(request)); }

std::future<Offset> CaptureDesk::catch_up() { return post(std::nullopt); }

std::future<Offset> CaptureDesk::post(std::optional<CopyRequest> copy) {
    Errand errand{std::move(copy)};
    std::future<Offset> answer = errand.answer.get_future();
    const std::scoped_lock lock{mutex_};
    if (closed_) {
        turn_down(errand);
    } else {
        errands_.push_back(std::move(errand));
        has_errands_ = true;
    }
    return answer;
}

std::deque<CaptureDesk::Errand> CaptureDesk::take_errands() {
    const std::scoped_lock lock{mutex_};
    has_errands_ = false;
    return std::exchange(errands_, {});
}

void CaptureDesk::open() {
    const std::scoped_lock lock{mutex_};
    closed_ = false;
}

void CaptureDesk::close() {
    const std::scoped_lock lock{mutex_};
    closed_ = true;
    has_errands_ = false;
    for (Errand& errand : std::exchange(errands_, {})) turn_down(errand);
}

void CaptureDesk::acknowledge(Position position) {
    const std::scoped_lock lock{mutex_};
    acknowledged_ = std::move(position);
}

Position CaptureDesk::acknowledged() const {
    const std::scoped_lock lock{mutex_};
    return acknowledged_;
}

void CaptureDesk::expect_sink(const std::string& sink) {
    const std::scoped_lock lock{mutex_};
    expected_.insert(sink);
}

void CaptureDesk::want_whole_rows(const std::string& sink, std::set<TableId> tables) {
    const std::scoped_lock lock{mutex_};
    wanted_whole_[sink] = std::move(tables);
}

bool CaptureDesk::is_wanted_whole(TableId table) const {
    const std::scoped_lock lock{mutex_};
    return std::ranges::any_of(wanted_whole_, [&](const auto& each) { return each.second.contains(table); });
}

std::set<TableId> CaptureDesk::wanted_whole_by(const std::string& sink) const {
    const std::scoped_lock lock{mutex_};
    const auto found = wanted_whole_.find(sink);
    return found != wanted_whole_.end() ? found->second : std::set<TableId>{};
}

void CaptureDesk::sink_arrived(const std::string& sink) {
    const std::scoped_lock lock{mutex_};
    expected_.erase(sink);
}

bool CaptureDesk::expects_sinks() const {
    const std::scoped_lock lock{mutex_};
    return !expected_.empty();
}

void CaptureDesk::report(const std::string& sink, std::optional<Offset> offset) {
    const std::scoped_lock lock{mutex_};
    if (offset) {
        reports_[sink] = {*offset, Clock::now()};
    } else {
        reports_.erase(sink);
    }
}

bool CaptureDesk::is_working_before(Offset offset, const std::string& audience) const {
    const auto recently = Clock::now() - stuck_after;
    const std::scoped_lock lock{mutex_};
    return std::ranges::any_of(reports_, [&](const auto& each) {
        const auto& [sink, report] = each;
        return (audience.empty() || sink == audience) && report.offset < offset && report.time > recently;
    });
}

}  // namespace tailrace
