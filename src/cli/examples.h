#pragma once

// What `--help` ends with, for the program and for each command.
namespace tailrace::cli {

inline constexpr const char* overview = R"(Examples:
  tailrace check postgres://cdc@db/shop postgres://app@replica/shop
  tailrace sync postgres://cdc@db/shop postgres://app@replica/shop
  tailrace status
  tailrace tail orders --where 'total > 100' --follow

Exit status: 0 done, 1 failed or found a problem, 2 wrong usage.)";

inline constexpr const char* sync_examples = R"(Examples:
  Copy every table, then follow changes until stopped:
    tailrace sync postgres://cdc@db/shop postgres://app@replica/shop
  Bring two targets up to now with some tables, and end:
    tailrace sync "$SOURCE" "$EU" "$US" --tables 'orders,billing.*' --once
  Only keep the log:
    tailrace sync "$SOURCE" --retain-age 30d --retain-size 200GiB)";

inline constexpr const char* run_examples = R"(Examples:
  tailrace run tailrace.yaml
  tailrace run /etc/tailrace --once
  tailrace run tailrace.yaml --cluster kafka://broker:9092
  tailrace run --listen 8083 --allow-env 'DB_*'
  tailrace run connectors/ --kafka kafka://broker:9092 --take-over)";

inline constexpr const char* registry_examples = R"(Examples:
  tailrace registry --listen 127.0.0.1:8081)";

inline constexpr const char* snapshot_examples = R"(Examples:
  tailrace snapshot orders --wait
  tailrace snapshot orders --where "placed_at > '2026-01-01'"
  Bring a detached sink back:
    tailrace snapshot --sink replica)";

inline constexpr const char* pause_examples = R"(Examples:
  tailrace pause replica
  tailrace pause replica --table orders)";

inline constexpr const char* resume_examples = R"(Examples:
  tailrace resume replica
  tailrace resume replica --table orders)";

inline constexpr const char* rejects_examples = R"(Examples:
  tailrace rejects replica --format csv
  tailrace rejects replica --retry)";

inline constexpr const char* verify_examples = R"(Examples:
  tailrace verify
  tailrace verify replica --repair)";

inline constexpr const char* cutover_examples = R"(Examples:
  With the application stopped:
    tailrace cutover replica)";

inline constexpr const char* check_examples = R"(Examples:
  tailrace check postgres://cdc@db/shop postgres://app@replica/shop
  tailrace check postgres://cdc@db/shop --sql > fixes.sql
  tailrace check tailrace.yaml --offline
  tailrace check tailrace.yaml --cluster kafka://broker:9092)";

inline constexpr const char* status_examples = R"(Examples:
  tailrace status
  tailrace status --json --data /var/lib/tailrace)";

inline constexpr const char* drop_examples = R"(Examples:
  tailrace drop shop
  tailrace drop shop_2 --yes)";

inline constexpr const char* topics_examples = R"(Examples:
  tailrace topics
  tailrace topics --format json)";

inline constexpr const char* publish_examples = R"(Examples:
  tailrace publish clicks monday.csv
  export-events | tailrace publish events - --idempotency-key 2026-01-31)";

inline constexpr const char* tail_examples = R"(Examples:
  tailrace tail clicks --from 24 --where "op = 'add'"
  tailrace tail shop.public.orders --from end --follow)";

inline constexpr const char* sql_examples = R"(Examples:
  tailrace sql 'select count(*) from orders'
  tailrace sql "select _op, count(*) from changes('orders') group by 1" --format csv
  tailrace sql --sink shop.duckdb 'select sum(total) from orders')";

inline constexpr const char* changes_examples = R"(Examples:
  tailrace changes orders --since '2h ago'
  A nightly job, which misses nothing from one run to the next:
    tailrace changes orders --since 2026-01-31 --cursor-file orders.cursor --keys > changed.jsonl)";

inline constexpr const char* history_examples = R"(Examples:
  tailrace history orders 7
  tailrace history order_lines 7 2 --since yesterday)";

inline constexpr const char* erase_examples = R"(Examples:
  tailrace erase customers --where "email = 'a@example.com'" --dry-run)";

inline constexpr const char* compact_examples = R"(Examples:
  tailrace compact shop --before '30d ago')";

inline constexpr const char* restore_examples = R"(Examples:
  tailrace restore s3://logs/shop --data /var/lib/tailrace)";

inline constexpr const char* move_examples = R"(Examples:
  tailrace move --data /var/lib/tailrace --cluster kafka://broker:9092)";

inline constexpr const char* generate_examples = R"(Examples:
  tailrace generate definitions/ --out connectors/
  tailrace generate definitions/accounts.yaml --out connectors/ --offline)";

inline constexpr const char* plan_examples = R"(Examples:
  tailrace plan connectors/prod --to https://cdc.example.com:8083 --token-file token

Exit status: 0 no drift, 1 drift or failure, 2 wrong files.)";

inline constexpr const char* apply_examples = R"(Examples:
  tailrace apply definitions/
  tailrace apply connectors/prod --to http://connect.example.com:8083 --prune)";

inline constexpr const char* views_examples = R"(Examples:
  tailrace views migrate migrations/ --dry-run
  tailrace views migrate migrations/
  tailrace views status migrations/)";

inline constexpr const char* agent_examples = R"(Examples:
  tailrace agent /var/lib/cassandra/cdc_raw --source shop --to https://cdc.example.com:8083 --token-file token)";

}  // namespace tailrace::cli
