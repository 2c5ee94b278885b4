#include "connectors/mysql/source_settings.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/text.h"
#include "connectors/mysql/binlog_bytes.h"
#include "connectors/mysql/catalog.h"
#include "connectors/mysql/sql.h"

namespace tailrace::mysql {
namespace {

constexpr unsigned oldest_mysql = 80000;
constexpr unsigned oldest_mariadb = 100500;
constexpr std::uint64_t short_retention_seconds = 86'400;

constexpr const char* settings_query = R"(
SHOW GLOBAL VARIABLES WHERE variable_name IN ('log_bin', 'binlog_format', 'binlog_row_metadata', 'binlog_row_image',
  'binlog_row_value_options', 'binlog_expire_logs_seconds', 'log_slave_updates', 'log_replica_updates', 'gtid_mode', 'server_id',
  'gtid_slave_pos'))";

bool lists(std::string_view list, std::string_view name) {
    return std::ranges::any_of(std::views::split(list, ','), [&](auto item) { return std::string_view{item} == name; });
}

class SettingsCheck {
public:
    explicit SettingsCheck(const SourceContext& context) : context_(context), control_(*context.control) {
        for (const auto& row : control_.query(settings_query)) settings_[row[0]] = row[1];
    }

    Problems run(const std::vector<SchemaPtr>& tables) {
        if (control_.version() < (context_.is_mariadb ? oldest_mariadb : oldest_mysql))
            return {{"the server is too old to log the names of columns",
                     "Upgrade it to MySQL 8.0 or MariaDB 10.11, or later."}};
        require("binlog_format", "ROW", "so the binlog lacks the rows that statements change");
        require("binlog_row_metadata", "FULL", "so the binlog does not name columns");
        if (settings_["binlog_row_image"] != "FULL") warn_of_row_image();
        if (settings_["server_id"] == "0")
            problems_.push_back(
                {"server_id is 0, so the server sends its binlog to no one", how_to_set(), set("server_id", "1")});
        if (settings_["log_bin"] != "ON") {
            problems_.push_back(
                {"log_bin is OFF, so the server keeps no binlog", "Put log_bin in its configuration, and restart it."});
        } else {
            check_binlog(tables);
        }
        if (settings_["gtid_mode"] != "ON" && !context_.is_mariadb)
            needs("PROCESS", "tell which commits a copy has seen, as gtid_mode is not ON",
                  [&] { control_.query("SHOW ENGINE INNODB MUTEX"); });
        check_replica();
        check_retention();
        return std::move(problems_);
    }

private:
    [[nodiscard]] std::string how_to_set() const {
        return context_.is_mariadb ? "Put it in the server's configuration, and as an administrator run:"
                                   : "As an administrator, run:";
    }
    [[nodiscard]] std::string set(std::string_view name, std::string_view value) const {
        return fmt::format("SET {} {} = {};", context_.is_mariadb ? "GLOBAL" : "PERSIST", name, value);
    }

    void require(const std::string& name, std::string_view value, std::string_view consequence) {
        if (settings_[name] != value)
            problems_.push_back({fmt::format("{} is {}, {}", name, settings_[name], consequence), how_to_set(),
                                 set(name, literal(value))});
    }

    void warn_of_row_image() {
        const bool logs_edits = !settings_["binlog_row_value_options"].empty();
        problems_.push_back(
            {fmt::format("binlog_row_image is {}, so {}", settings_["binlog_row_image"],
                         logs_edits ? "edits of JSON cannot be followed under binlog_row_value_options"
                                    : "rows that are inserted without all their values must be read again"),
             how_to_set(), set("binlog_row_image", "'FULL'"),
             logs_edits ? Problem::Severity::blocking : Problem::Severity::warning});
    }

    // The only sure test of a privilege is to use it: it may come through a role.
    bool needs(std::string_view privilege, std::string_view purpose, const std::function<void()>& use) {
        try {
            use();
            return true;
        } catch (const Error& error) {
            constexpr std::string_view access_denied = "1045";
            if (error.code() != error_number::privilege_denied && error.code() != access_denied) throw;
        }
        const std::string user = control_.value("SELECT current_user()");
        const std::size_t at = user.rfind('@');
        const std::string account = fmt::format("{}@{}", literal(user.substr(0, at)), literal(user.substr(at + 1)));
        problems_.push_back(
            {fmt::format("user {} lacks the {} privilege, which it needs to {}", account, privilege, purpose),
             "As an administrator, run:", fmt::format("GRANT {} ON *.* TO {};", privilege, account)});
        return false;
    }

    void check_binlog(const std::vector<SchemaPtr>& tables) {
        std::vector<std::string> status;
        const bool has_status =
            needs("REPLICATION CLIENT", "find the binlog's end", [&] { status = binlog_status(control_); });
        needs("REPLICATION SLAVE", "read the binlog", [&] {
            BinlogLink{context_.address, {.from = {.place = {has_status ? status[0] : "", 4}}}, context_.stop}.next();
        });
        if (!has_status) return;
        std::set<std::string> databases;
        for (const SchemaPtr& table : tables) databases.insert(table->name.schema);
        for (const std::string& database : databases) {
            if ((!status[2].empty() && !lists(status[2], database)) ||
                (status[2].empty() && lists(status[3], database))) {
                problems_.push_back(
                    {fmt::format("the binlog leaves out database {}", database),
                     "Take binlog-do-db and binlog-ignore-db out of the server's configuration, and restart it."});
            }
        }
    }

    void check_replica() {
        const std::string name =
            settings_.contains("log_replica_updates") ? "log_replica_updates" : "log_slave_updates";
        if (settings_[name] == "ON") return;
        bool is_replica = !settings_["gtid_slave_pos"].empty();
        try {
            is_replica =
                !control_.query(context_.is_mariadb ? "SHOW ALL SLAVES STATUS" : "SHOW REPLICA STATUS").empty();
        } catch (const Error& error) {
            if (error.kind() == ErrorKind::passing) throw;
        }
        if (!is_replica) return;
        problems_.push_back(
            {fmt::format("the server is a replica with {} OFF, so its binlog lacks what it replicates", name),
             fmt::format("Put {} in its configuration, and restart it.", name)});
    }

    void check_retention() {
        const std::uint64_t seconds = parse_number<std::uint64_t>(settings_["binlog_expire_logs_seconds"]).value_or(0);
        if (seconds == 0 || seconds >= short_retention_seconds) return;
        problems_.push_back(Problem::warning(
            fmt::format("the server keeps its binlog for only {}, and a longer stop or copy leaves a gap",
                        human_duration(static_cast<double>(seconds))),
            how_to_set(), set("binlog_expire_logs_seconds", "604800")));
    }

    const SourceContext& context_;
    Connection& control_;
    std::map<std::string, std::string> settings_;
    Problems problems_;
};

// Why the server's GTIDs do not continue the position's, or empty text.
std::string gtid_fault(const BinlogPosition& from, const BinlogPosition& end, const std::string& oldest_file,
                       Connection& control) {
    if (!end.gtids.contains(from.gtids)) return "the server lacks transactions that the log has";
    const std::string purged = control.is_mariadb() ? fmt::format("SELECT binlog_gtid_pos({}, 4)", literal(oldest_file))
                                                    : "SELECT @@global.gtid_purged";
    const bool has_lost_some = !from.gtids.contains(GtidSet::parse(control.value(purged)));
    return has_lost_some ? "the server has purged transactions from its binlog that the log lacks" : "";
}

}  // namespace

Problems check_settings(const SourceContext& context, const std::vector<SchemaPtr>& tables) {
    return SettingsCheck{context}.run(tables);
}

Resumption::Resumption(const BinlogPosition& from, const SourceContext& context) {
    Connection& control = *context.control;
    const BinlogPosition now = end_position(control);
    const std::vector<FilePlace> files = binlog_files(control);
    end = now.place;
    const bool is_same_server = from.server == context.server;
    const auto file = std::ranges::find(files, from.place.file, &FilePlace::file);
    const bool has_file = is_same_server && file != files.end();
    const std::string at = from.place.text();

    std::string fault;
    if (is_same_server && (end < from.place || (has_file && file->offset < from.place.offset))) {
        fault = fmt::format("the server's binlog does not reach the log's position, {}: it was reset or restored", at);
    } else if (has_file && from.place_suffices) {
        by_gtid = false;
    } else if (from.gtids_suffice && now.gtids_suffice &&
               (is_same_server || now.gtids.shares_origin_with(from.gtids))) {
        by_gtid = true;
        fault = gtid_fault(from, now, files.at(0).file, control);
    } else if (is_same_server) {
        fault = fmt::format("the server has purged the binlog that holds the log's position, {}", at);
    } else {
        fault = fmt::format(
            "the log's position, {}, is in the binlog of another server, and no GTID leads on from it here", at);
    }
    if (!fault.empty()) broken = history_gap(std::move(fault));
    if (has_file && file == files.begin() && files.size() > 2) {
        warnings.push_back(Problem::warning(
            fmt::format("the log's position is in {}, the oldest binlog that the server keeps", from.place.file),
            "Let tailrace catch up before that is purged."));
    }
}

}  // namespace tailrace::mysql
