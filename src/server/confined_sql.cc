//   question                             answer
//   query  DATA SPILL TEXT [AS_OF]       SCHEMA NOTE..
//   next                                 [BATCH]
//   predicate  TEXT SCHEMA
//   filter  BATCH                        [BATCH], which is empty if it would be the same

#include "server/confined_sql.h"

#include <arrow/record_batch.h>

#include <algorithm>
#include <cstdlib>

#include "base/random.h"
#include "change/row_gatherer.h"
#include "control/topic_store.h"
#include "query/simple_condition.h"
#include "query/sql_text.h"
#include "server/arrow_stream.h"
#include "server/topic_request.h"
#include "server/worker.h"
#include "topics/captured_predicate.h"

namespace tailrace::server {
namespace {

// Well under a worker's limit, so that a query spills before it is killed.
constexpr std::uint64_t engine_memory_bytes = std::uint64_t{512} << 20U;
constexpr std::int64_t usual_batch_bytes = std::int64_t{8} << 20U;

class ConfinedQuery final : public RowStream {
public:
    ConfinedQuery(const std::filesystem::path& spill, std::stop_token stop)
        : worker_(spill), interrupt_(throw_once(std::move(stop))) {}

    // Returns the notes.
    std::vector<std::string> start(const WorkerMessage& question) {
        const WorkerMessage answer = worker_.ask(question, interrupt_);
        schema_ = schema_from_text(answer.at(0));
        return {answer.begin() + 1, answer.end()};
    }

    [[nodiscard]] RowSchema schema() const override { return schema_; }

    Rows next() override {
        WorkerMessage answer = worker_.ask({"next"}, interrupt_);
        return answer.empty() ? nullptr : decode_batch(std::move(answer[0]), schema_);
    }

private:
    Worker worker_;
    const Interrupt interrupt_;
    RowSchema schema_;
};

class ConfinedPredicate final : public Predicate {
public:
    ConfinedPredicate(std::string_view text, const RowSchema& schema, Interrupt interrupt)
        : interrupt_(std::move(interrupt)) {
        worker_.ask({"predicate", std::string{text}, schema_as_text(*schema)}, interrupt_);
    }

    Rows filter(const Rows& rows) override {
        WorkerMessage answer = worker_.ask({"filter", encode_batch(*rows)}, interrupt_);
        if (answer.empty()) return nullptr;
        return answer[0].empty() ? rows : decode_batch(std::move(answer[0]), rows->schema());
    }

private:
    Worker worker_;
    const Interrupt interrupt_;
};

// The worker's half of both.
class Confinement {
public:
    explicit Confinement(MountCluster mount) : mount_(mount) {}

    WorkerMessage answer(WorkerMessage question) {
        const std::string& verb = question.at(0);
        if (verb == "query") return start_query(question);
        if (verb == "next") return next_rows();
        if (verb == "filter") return filter(std::move(question.at(1)));
        schema_ = schema_from_text(question.at(2));
        predicate_ = prepare_topic_predicate(question.at(1), schema_);
        return {};
    }

private:
    WorkerMessage start_query(const WorkerMessage& question) {
        const DataDirectory directory{question.at(1)};
        mount_(directory.root());
        std::error_code unwritable;  // It matters only to a query that spills, which then reports it.
        std::filesystem::create_directory(directory.scratch(), directory.root(), unwritable);
        const std::optional<std::string> as_of = question.size() > 4 ? std::optional{question[4]} : std::nullopt;
        WorkerMessage answer(1);
        query_ =
            store_.emplace(directory).sql(question.at(3), {}, as_of, {question.at(2), engine_memory_bytes, &answer});
        answer[0] = schema_as_text(*query_->schema());
        return answer;
    }

    WorkerMessage next_rows() {
        if (!unsent_) unsent_ = query_->next();
        if (!unsent_) return {};
        const std::int64_t count =
            std::max<std::int64_t>(unsent_->num_rows() * usual_batch_bytes / (held_bytes(*unsent_) + 1), 1);
        const Rows rows = unsent_->Slice(sent_, count);
        sent_ += count;
        if (sent_ >= unsent_->num_rows()) {
            unsent_.reset();
            sent_ = 0;
        }
        return {encode_batch(*rows)};
    }

    WorkerMessage filter(std::string batch) {
        const Rows rows = decode_batch(std::move(batch), schema_);
        const Rows kept = predicate_->filter(rows);
        if (!kept) return {};
        return {kept == rows ? "" : encode_batch(*kept)};
    }

    const MountCluster mount_;
    std::optional<TopicStore> store_;
    std::unique_ptr<RowStream> query_;
    Rows unsent_;
    std::int64_t sent_ = 0;  // Of its rows.
    RowSchema schema_;
    std::unique_ptr<Predicate> predicate_;
};

}  // namespace

ChangeAnswer confined_query(const DataDirectory& directory, const std::string& query,
                            const std::optional<std::string>& as_of, std::stop_token stop) {
    check_sql_text(query, "query", max_query_bytes);
    const std::filesystem::path spill = directory.scratch() / ("served-" + random_hex(16));
    WorkerMessage question{"query", directory.root(), spill, query};
    if (as_of) question.push_back(*as_of);
    auto running = std::make_unique<ConfinedQuery>(spill, std::move(stop));
    std::vector<std::string> notes = running->start(question);
    return {.rows = std::move(running), .notes = std::move(notes)};
}

std::unique_ptr<Predicate> confined_predicate(std::string_view text, const RowSchema& schema, Interrupt interrupt) {
    check_sql_text(text, "predicate", max_predicate_bytes);
    // Comparing columns with literals cannot run away.
    if (parse_simple_condition(text, *schema)) return prepare_topic_predicate(text, schema);
    return std::make_unique<ConfinedPredicate>(text, schema, std::move(interrupt));
}

int serve_confined_sql(MountCluster mount) {
    Confinement confinement{mount};
    serve_as_worker(std::bind_front(&Confinement::answer, &confinement));
    return EXIT_SUCCESS;
}

}  // namespace tailrace::server
