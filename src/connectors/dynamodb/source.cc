#include "connectors/dynamodb/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error_code.h"
#include "connectors/dynamodb/borrower.h"
#include "connectors/dynamodb/review.h"
#include "connectors/dynamodb/session.h"
#include "pipeline/recorder.h"
#include "pipeline/source_checks.h"

namespace tailrace::dynamodb {
namespace {

// Of each table. A gap in another is found when it is read.
constexpr int most_shards_tried = 4;

class DynamoSource final : public Source {
public:
    DynamoSource(Address address, SourceOptions options)
        : address_(std::move(address)),
          options_(std::move(options)),
          identity_(fmt::format("dynamodb/{}/{}", address_.region, options_.name)) {}

    [[nodiscard]] SourceTraits traits() const override { return {.chunks = true}; }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return Stamp::of(earlier) < Stamp::of(later);
    }

    Survey survey(const CaptureState& state, bool capturing, const std::stop_token& stop) override {
        Survey found;
        found.problems = refuse_what_is_for_slots(options_, "a DynamoDB source");
        if (options_.signal_table || options_.capture != CaptureMethod::log)
            found.problems.push_back({"signal_table and capture are not for a DynamoDB source", "Leave them out."});
        try {
            check_identity(state);
            Service service{address_, stop};
            survey(service, state, capturing, found);
        } catch (const Error& error) {
            found.problems.push_back(Problem::from(error));
        }
        return found;
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        check_identity(recorder.state());
        if (recorder.state().source_identity.empty()) recorder.mark(mark::SourceBound{identity_});
        return open_session(address_, options_, recorder, stop);
    }

    std::optional<std::uint64_t> held_bytes() override { return 0; }
    [[nodiscard]] std::string footprint() const override {
        return fmt::format("its place in the streams at {}, which stay enabled", address_.label);
    }
    Problems remove(const std::string& /*identity*/, const std::optional<CaptureState>& /*state*/) override {
        return {};
    }

private:
    void check_identity(const CaptureState& state) const {
        if (state.source_identity.empty() || state.source_identity == identity_) return;
        throw Error{ErrorKind::needs_person,
                    fmt::format("the log of {} was not captured from DynamoDB in {}", options_.name, address_.region),
                    "Check the address. For another region, give another --data or another --name."};
    }

    void survey(Service& service, const CaptureState& state, bool capturing, Survey& found) const {
        const StreamPlaces places = places_in(state.position);
        const Review tables = review(service, options_, state, places);
        found.identity = identity_;
        found.instance = address_.label;
        for (const Problems* some : {&tables.obstacles, &tables.refusals, &tables.warnings})
            found.problems.append_range(*some);
        for (const Captured& table : tables.tables) {
            const SchemaPtr& schema = found.tables.emplace_back(std::make_shared<const TableSchema>(table.schema));
            if (table.unfit) found.problems.push_back(*table.unfit);
            const auto place = places.find(schema->id);
            try {
                if (table.gap) throw Error{*table.gap};
                if (table.unfit) continue;
                if (place == places.end()) {
                    try_rights(service, table.info);
                    continue;
                }
                if (auto warning = warn_of_lag(table.info.name, place->second, service.time()))
                    found.problems.push_back(*std::move(warning));
                if (!capturing) try_going_on(service, table.info, place->second);
            } catch (const Error& error) {
                found.has_gap |= error.code() == error_code::history_gap;
                found.problems.push_back(problem_of(error));
            }
        }
    }

    [[nodiscard]] Problem problem_of(const Error& error) const {
        if (error.code() != error_code::history_gap || !options_.recopies_after_gap) return Problem::from(error);
        return Problem::warning(error.message(), "None is needed: the table will be scanned again.");
    }

    // It costs one read unit.
    void try_rights(Service& service, const TableInfo& table) const {
        if (!options_.skip_first_copy) scan_segment(service, table.name, 0, 1, {}, 1);
        const Listing listing = list_shards(service, table.stream);
        const auto open = std::ranges::find(listing.shards, false, &Shard::is_closed);
        if (open != listing.shards.end()) get_records(service, iterator_at_end(service, table.stream, open->id), 1);
    }

    static void try_going_on(Service& service, const TableInfo& table, const StreamPlace& place) {
        for (const auto& shard : place.open | std::views::take(most_shards_tried)) {
            if (shard.second.empty()) expect_untrimmed(table.name, service.time() - place.read_to);
            minding_gaps(table.name, shard.first,
                         [&] { iterator_after(service, place.arn, shard.first, shard.second); });
        }
    }

    const Address address_;
    const SourceOptions options_;
    const std::string identity_;
};

}  // namespace

std::unique_ptr<Source> make_source(Address address, SourceOptions options) {
    if (options.as_reader) return make_reader(std::move(address), std::move(options));
    return std::make_unique<DynamoSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::dynamodb
