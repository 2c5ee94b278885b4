#include "connectors/sqlite/source.h"

#include <fmt/format.h>

#include "connectors/sqlite/review.h"
#include "connectors/sqlite/session.h"
#include "pipeline/recorder.h"
#include "pipeline/source_checks.h"

namespace tailrace::sqlite {
namespace {

class SqliteSource final : public Source {
public:
    SqliteSource(Address address, SourceOptions options)
        : address_(std::move(address)),
          options_(std::move(options)),
          identity_(fmt::format("{}/{}", address_.label(), options_.name)) {}

    [[nodiscard]] SourceTraits traits() const override { return {.exact_positions = true, .chunks = true}; }
    [[nodiscard]] bool is_before(const Position& earlier, const Position& later) const override {
        return AuditPosition::decode(earlier).place < AuditPosition::decode(later).place;
    }

    Survey survey(const CaptureState& state, bool capturing, const std::stop_token& stop) override {
        Survey found;
        found.problems = refuse_what_is_for_slots(options_, "a SQLite source");
        try {
            Database database{address_.path(), stop};
            survey(database, state, capturing, found);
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

    void discard_history(const std::stop_token& stop) override {
        Database database{address_.path(), stop};
        database.write([&] { Audit{database, options_.name}.drop(); });
    }

    std::optional<std::uint64_t> held_bytes() override { return health().held_bytes; }

    SourceHealth health() override {
        Database database{address_.path(), {}};
        const ReadTransaction transaction{database};
        if (Audit audit{database, options_.name}; !audit.state().installation.empty()) return {audit.bytes()};
        return {0, {Problem::warning("its audit table is missing", "`tailrace check` says what to do.")}};
    }

    [[nodiscard]] std::string footprint() const override {
        return fmt::format("the tables and triggers named {}* in {}", AuditNames{options_.name}.prefix,
                           address_.path().string());
    }

    Problems remove(const std::string& /*identity*/, const std::optional<CaptureState>& state) override {
        Database database{address_.path(), {}};
        Problems left;
        database.write([&] {
            Audit audit{database, options_.name};
            const std::string installation = audit.state().installation;
            if (state && !installation.empty() && installation != AuditPosition::decode(state->position).installation) {
                left = {{fmt::format("another data directory has {}, so nothing was removed there", footprint())}};
            } else {
                audit.drop();
            }
        });
        return left;
    }

private:
    void check_identity(const CaptureState& state) const {
        if (state.source_identity.empty() || state.source_identity == identity_) return;
        throw Error{ErrorKind::needs_person,
                    fmt::format("the log of {} was not captured from {}", options_.name, address_.path().string()),
                    "Check the path. For another file, give another --data or another --name."};
    }

    void survey(Database& database, const CaptureState& state, bool capturing, Survey& found) const {
        const ReadTransaction transaction{database};
        Audit audit{database, options_.name};
        Review tables = review(read_tables(database), state, options_, audit.state().generation);
        found.identity = identity_;
        found.instance = address_.label();
        check_identity(state);
        if (!capturing) report_break(break_in_history(audit, state), options_, found);
        for (const auto& [id, why] : tables.suspended) found.problems.push_back(why);
        found.problems.append_range(tables.refusals);
        found.problems.append_range(tables.warnings);
        if (database.text("PRAGMA journal_mode") != "wal") {
            found.problems.push_back(Problem::warning(
                "the file is not in WAL mode, so the application cannot commit while tailrace reads it",
                "Run once, in the file:", "PRAGMA journal_mode = WAL;"));
        }
        for (Captured& captured : tables.tables)
            found.tables.push_back(std::make_shared<const TableSchema>(std::move(captured.schema)));
    }

    const Address address_;
    const SourceOptions options_;
    const std::string identity_;
};

}  // namespace

std::unique_ptr<Source> make_source(Address address, SourceOptions options) {
    return std::make_unique<SqliteSource>(std::move(address), std::move(options));
}

}  // namespace tailrace::sqlite
