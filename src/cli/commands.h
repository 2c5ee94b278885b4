#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

// What was typed, as text. Only main.cc includes the parser, whose header is slow to compile.
namespace tailrace::cli {

enum class Exit : unsigned char { done = 0, failed = 1, usage = 2 };

struct Arguments {
    std::string data = "tailrace-data";
    std::string cluster;     // Its address, if one was given.
    std::string worker;      // The name of this one.
    std::string state_copy;  // Where its row stores and view state are copied to.

    // sync and check
    std::string source;
    std::vector<std::string> targets;
    std::optional<std::string> name;                           // Also what to drop, pause or resume.
    std::map<std::string, std::string, std::less<>> settings;  // By the keys of control/settings.h.
    std::vector<std::string> debezium;                         // Each KEY=VALUE.
    bool once = false;
    std::string kafka;
    bool take_over = false;

    // run, snapshot, pause, resume, rejects, verify and cutover
    std::optional<std::string> listen;
    std::vector<std::string> tables;
    std::string sink;
    bool wait = false;
    bool retry = false;
    bool repair = false;

    bool offline = false;
    bool sql = false;
    bool json = false;
    bool yes = false;

    // topics, publish, tail and sql
    std::string topic;
    std::string file;
    std::optional<std::string> key;
    bool add_columns = false;
    std::string encoding;
    std::string delimiter;
    std::optional<std::string> decimal_mark;
    std::optional<std::string> header_line;
    std::optional<std::string> empty_rows;
    std::optional<std::string> topic_age;
    std::optional<std::string> topic_size;
    std::optional<std::string> from;
    std::string where;
    bool follow = false;
    bool offsets = false;
    std::string query;
    std::optional<std::string> format;
    bool escape_formulas = false;

    // changes, history, erase, compact and restore
    std::optional<std::string> archive;
    std::optional<std::string> since;
    std::optional<std::string> until;  // Also --as-of and --before.
    std::vector<std::string> key_values;
    bool keys = false;
    bool dry_run = false;

    // --listen
    std::string token_file;  // Also of plan and apply.
    std::string read_token_file;
    std::string tls_certificate;
    std::string tls_key;
    std::vector<std::string> allowed_variables;
    std::vector<std::string> allowed_paths;
    std::string log_format;

    // generate, plan and apply
    std::string out;
    std::string to = "http://127.0.0.1:8083";
    std::string owner;
    bool prune = false;
    bool adopt = false;
};

Exit sync_command(const Arguments& arguments);
Exit run_command(const Arguments& arguments);
Exit check_command(const Arguments& arguments);
Exit status_command(const Arguments& arguments);
Exit snapshot_command(const Arguments& arguments);
Exit pause_command(const Arguments& arguments);
Exit resume_command(const Arguments& arguments);
Exit rejects_command(const Arguments& arguments);
Exit verify_command(const Arguments& arguments);
Exit cutover_command(const Arguments& arguments);
Exit drop_command(const Arguments& arguments);
Exit generate_command(const Arguments& arguments);
Exit plan_command(const Arguments& arguments);
Exit apply_command(const Arguments& arguments);
Exit registry_command(const Arguments& arguments);
Exit topics_command(const Arguments& arguments);
Exit publish_command(const Arguments& arguments);
Exit tail_command(const Arguments& arguments);
Exit sql_command(const Arguments& arguments);
Exit changes_command(const Arguments& arguments);
Exit history_command(const Arguments& arguments);
Exit erase_command(const Arguments& arguments);
Exit compact_command(const Arguments& arguments);
Exit restore_command(const Arguments& arguments);
Exit agent_command(const Arguments& arguments);

}  // namespace tailrace::cli
