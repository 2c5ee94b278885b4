#include "connectors/postgres/source_waits.h"

#include <fmt/format.h>

#include "base/report.h"
#include "connectors/postgres/connection.h"

namespace tailrace::postgres {
namespace {

using namespace std::chrono_literals;

constexpr auto first_pause = 2ms;
constexpr auto longest_pause = 250ms;
constexpr auto name_blockers_after = 3s;

// A transaction keeps its locks until others can see it. One that is idle has not been streamed yet, so its changes
// will still be merged.
constexpr const char* running_query = R"(
WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted),
     here AS (SELECT oid FROM pg_database WHERE datname = current_database())
SELECT coalesce(array_agg(x.transactionid::text), '{}') FROM locks x LEFT JOIN pg_stat_activity a USING (pid), here
WHERE x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock' AND CASE WHEN $2::bool
  THEN coalesce(a.datid, here.oid) = here.oid AND a.backend_type IS DISTINCT FROM 'autovacuum worker'
  ELSE a.state IS DISTINCT FROM 'idle in transaction' AND x.virtualtransaction IN (
    SELECT virtualtransaction FROM locks WHERE database = here.oid AND relation = ANY($1::oid[])
    AND mode IN ('RowExclusiveLock', 'AccessExclusiveLock')) END)";

constexpr const char* still_running_query = R"(
SELECT string_agg(DISTINCT coalesce('pid ' || pid, 'a prepared transaction'), ', ') FROM pg_locks
WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted AND transactionid::text = ANY($1::text[]))";

constexpr const char* still_running_at_primary_query =
    "SELECT CASE WHEN pg_snapshot_xmin(pg_current_snapshot()) < $1::xid8 THEN 'a session of the primary' END";

}  // namespace

// A standby streams only what it has replayed, and that is visible.
void wait_out_transactions(Connection& connection, const SourceTable& table, bool all_running, bool on_standby,
                           const std::stop_token& stop) {
    if (on_standby && !all_running) return;
    std::vector<Oid> relations;
    relations.reserve(table.relations.size());
    for (const Relation& relation : table.relations) relations.push_back(relation.oid);
    const Result running = on_standby
                               ? connection.query("SELECT pg_snapshot_xmax(pg_current_snapshot())")
                               : connection.query(running_query, {oid_array(relations), all_running ? "t" : "f"});
    const auto name_at = Clock::now() + name_blockers_after;
    std::string named;
    for (Clock::duration pause = first_pause;; pause = std::min<Clock::duration>(pause * 2, longest_pause)) {
        const std::string blockers =
            connection
                .query(on_standby ? still_running_at_primary_query : still_running_query, {running.first().text()})
                .first()
                .text();
        if (blockers.empty()) return;
        if (Clock::now() >= name_at && std::exchange(named, blockers) != blockers) {
            report::warning(
                fmt::format("the copy of {} waits for the transaction of {}", table.root().name.display(), blockers),
                "Commit or end that transaction. Other tables stream meanwhile.");
        }
        sleep_for(pause, stop);
    }
}

}  // namespace tailrace::postgres
