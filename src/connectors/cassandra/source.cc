#include "connectors/cassandra/source.h"

#include <fmt/format.h>

#include <ranges>

#include "connectors/cassandra/nodes.h"
#include "connectors/cassandra/review.h"
#include "connectors/cassandra/session.h"
#include "pipeline/recorder.h"
#include "pipeline/source_checks.h"

namespace tailrace::cassandra {
namespace {

void remove_folder(const std::filesystem::path& folder) {
    std::error_code failure;
    std::filesystem::remove_all(folder, failure);
    // An agent that has just sent another file makes that fail.
    if (failure) throw Error{ErrorKind::passing, file_error("remove", folder, failure.value()).message()};
}

class CassandraSource final : public Source {
public:
    CassandraSource(Address address, SourceOptions options)
        : address_(std::move(address)), options_(std::move(options)) {}

    [[nodiscard]] SourceTraits traits() const override { return {.exact_positions = true, .whole_copies = true}; }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return cassandra::is_before(earlier, later);
    }

    Survey survey(const CaptureState& state, bool /*capturing*/, const std::stop_token& stop) override {
        Survey found;
        found.problems = refuse_what_is_for_slots(options_, "a Cassandra source");
        if (options_.signal_table || options_.capture != CaptureMethod::log)
            found.problems.push_back({"signal_table and capture are not for a Cassandra source", "Leave them out."});
        try {
            Connection connection{address_, stop};
            survey(connection, state, found);
        } catch (const Error& error) {
            found.problems.push_back(Problem::from(error));
        }
        return found;
    }

    std::unique_ptr<SourceSession> open(Recorder& recorder, const std::stop_token& stop) override {
        Connection connection{address_, stop};
        const std::string identity = checked_identity(Cluster::read(connection), recorder.state());
        if (recorder.state().source_identity.empty()) recorder.mark(mark::SourceBound{identity});
        return open_session(address_, options_, std::move(connection), recorder, stop);
    }

    // The cell store starts anew once the log has no position.
    void discard_history(const std::stop_token& /*stop*/) override { remove_folder(inbox_of(options_)); }

    std::optional<std::uint64_t> held_bytes() override { return health().held_bytes; }

    SourceHealth health() override {
        Connection connection{address_, {}};
        return health_of_folders(address_, options_, NodeSettings::read(connection));
    }

    [[nodiscard]] std::string footprint() const override {
        return address_.agents > 0 ? "its own claims on segments, but not its agents' .tailrace files in cdc_raw"
                                   : "its claim on the segments in each cdc_raw";
    }

    Problems remove(const std::string& /*identity*/, const std::optional<CaptureState>& /*state*/) override {
        Folders folders = claimed_folders(options_);
        folders.insert(address_.folders.begin(), address_.folders.end());
        Problems left{
            {fmt::format("the tables of keyspace {} still have CDC turned on, and with no reader cdc_raw fills "
                         "until Cassandra refuses writes to them",
                         address_.keyspace),
             "Unless something else reads them, run ALTER TABLE .. WITH cdc = false for each."}};
        for (const std::filesystem::path& folder : folders) {
            Claim claim = claim_on(folder, options_);
            if (!claim.is_there()) {
                left.push_back(
                    {fmt::format("this source's claim is not found in {}", folder.string()),
                     "If that cdc_raw is not mounted just now, delete the source's .tailrace file there later."});
            }
            claim.withdraw();
        }
        return left;
    }

private:
    [[nodiscard]] std::string checked_identity(const Cluster& cluster, const CaptureState& state) const {
        std::string identity = fmt::format("cassandra/{}/{}/{}", cluster.name, address_.keyspace, options_.name);
        if (state.source_identity.empty() || state.source_identity == identity) return identity;
        throw Error{ErrorKind::needs_person,
                    fmt::format("the log of {} was not captured from {}", options_.name, address_.label),
                    "Check the address. For another keyspace or cluster, give another --data or another --name."};
    }

    void survey(Connection& connection, const CaptureState& state, Survey& found) const {
        const Cluster cluster = Cluster::read(connection);
        found.instance = found.identity = checked_identity(cluster, state);
        const NodeSettings settings = NodeSettings::read(connection);
        const Keyspace keyspace = Keyspace::read(connection, address_.keyspace);
        found.problems.append_range(review_cluster(cluster, settings, keyspace, address_));
        Review tables = review(keyspace, state, address_, options_);
        found.problems.append_range(tables.suspended | std::views::values);
        for (Problem& refusal : tables.refusals) {
            if (state.first_copy_done) refusal.severity = Problem::Severity::warning;
            found.problems.push_back(std::move(refusal));
        }
        found.problems.append_range(tables.warnings);
        for (Review::Captured& captured : tables.tables) {
            if (const std::optional<Problem> problem = reading_problem(connection, captured.note.layout))
                found.problems.push_back(*problem);
            found.tables.push_back(std::make_shared<const TableSchema>(std::move(captured.schema)));
        }
        if (!state.position.encoded.empty() && !real_file_system().size_of(Store::folder_in(options_.folder)))
            report_break(history_gap("the cell store is lost"), options_, found);
    }

    [[nodiscard]] std::optional<Problem> reading_problem(Connection& connection, const Layout& layout) const {
        const std::string name = quote(address_.keyspace) + "." + quote(layout.name);
        try {
            const Query query{fmt::format("SELECT {} FROM {} LIMIT 1", quote(layout.fields[0].name), name)};
            connection.ask({&query, 1});
            return std::nullopt;
        } catch (const Error& error) {
            if (error.code() != unauthorized || error.kind() == ErrorKind::passing) return std::nullopt;
            return Problem{
                fmt::format("role {} may not read table {}.{}", address_.user, address_.keyspace, layout.name),
                "Run:", fmt::format("GRANT SELECT ON {} TO {};", name, quote(address_.user))};
        }
    }

    const Address address_;
    const SourceOptions options_;
};

}  // namespace

std::unique_ptr<Source> make_source(Address address, SourceOptions options) {
    return std::make_unique<CassandraSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::cassandra
