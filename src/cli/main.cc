#include <malloc.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "base/report.h"
#include "base/text.h"
#include "cli/cluster.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/examples.h"
#include "cli/move.h"
#include "cli/views.h"
#include "control/settings.h"
#include "server/confined_sql.h"
#include "server/worker.h"

namespace tailrace::cli {
namespace {

// An unset shell variable must not widen the command to everything.
const CLI::Validator not_empty{[](const std::string& text) { return text.empty() ? "it is empty" : ""; }, ""};

CLI::App* add_command(CLI::App& app, Arguments& arguments, const char* name, const char* summary,
                      const char* examples) {
    CLI::App* command = app.add_subcommand(name, summary)->footer(examples);
    command->add_option("--data", arguments.data, "The data directory (default $TAILRACE_DATA, else ./tailrace-data)")
        ->type_name("DIR");
    if (takes_cluster(name)) {
        command->add_option("--cluster", arguments.cluster, "The brokers of a cluster of workers: kafka://broker:9092")
            ->type_name("ADDRESS")
            ->check(not_empty);
    }
    return command;
}

template <typename Options>
CLI::Option* add_setting(CLI::App& command, Arguments& arguments, const Setting<Options>& setting) {
    const std::string flag{setting.flag};
    const std::string help{setting.help};
    const auto set = [&](std::string_view text) { arguments.settings[std::string{setting.key}] = text; };
    if (setting.is_switch())
        return command.add_flag_callback(flag, [set, &setting] { set(setting.placeholder); }, help);
    const auto set_list = [set](const std::vector<std::string>& items) { set(join(items, ",")); };
    CLI::Option* option =
        setting.is_list()
            ? command.add_option_function<std::vector<std::string>>(flag, set_list, help)->allow_extra_args(false)
            : command.add_option_function<std::string>(flag, set, help);
    return option->type_name(std::string{setting.placeholder});
}

CLI::Option* add_debezium_option(CLI::App& command, Arguments& arguments) {
    return command
        .add_option("--debezium", arguments.debezium, "For events: one of Debezium's settings. May be repeated")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
}

void add_pipeline_options(CLI::App& command, Arguments& arguments) {
    command.add_option("SOURCE", arguments.source, "The database to capture: postgres://user@host:5432/database")
        ->required();
    command.add_option("TARGET", arguments.targets, "Databases to keep current");
    command.add_option("--name", arguments.name, "The source's name, and so its slot's (default: its database's)");
    for (const auto& setting : source_settings()) {
        if (!setting.flag.empty()) add_setting(command, arguments, setting)->group("The source");
    }
    for (const auto& setting : sink_settings()) {
        if (!setting.flag.empty()) add_setting(command, arguments, setting)->group("The targets");
    }
    add_debezium_option(command, arguments)->group("The targets");
}

void add_connector_options(CLI::App& command, Arguments& arguments) {
    command.add_option("--kafka", arguments.kafka, "The brokers that connector files are for")->type_name("ADDRESS");
    command.add_flag("--take-over", arguments.take_over, "Go on from the slots that Debezium has left, with no copy");
}

CLI::Option* add_listen_option(CLI::App& command, Arguments& arguments) {
    CLI::Option* listen =
        command.add_option("--listen", arguments.listen, "Serve the APIs and the console, as at 127.0.0.1:8083")
            ->type_name("ADDRESS");
    const auto add_file = [&](const char* flag, std::string& path, const char* help) {
        return command.add_option(flag, path, help)->type_name("FILE")->check(not_empty)->needs(listen);
    };
    add_file("--token-file", arguments.token_file, "Holds the token that may do anything");
    add_file("--read-token-file", arguments.read_token_file, "Holds a token that may only read");
    CLI::Option* certificate = add_file("--tls-cert", arguments.tls_certificate, "Serve HTTPS, with this PEM chain");
    certificate->needs(add_file("--tls-key", arguments.tls_key, "The certificate's PEM key")->needs(certificate));
    command.add_option("--log-format", arguments.log_format, "text, or json for one object to a line")
        ->transform(CLI::IsMember({"text", "json"}, CLI::ignore_case).description(""));
    return listen;
}

void add_allow_options(CLI::App& command, Arguments& arguments, CLI::Option* listen) {
    const auto add = [&](const char* flag, std::vector<std::string>& into, const char* help) {
        return command.add_option(flag, into, help)->allow_extra_args(false)->check(not_empty)->needs(listen);
    };
    add("--allow-env", arguments.allowed_variables, "Variables that applied connectors may refer to, as 'DB_*'")
        ->type_name("P,..")
        ->delimiter(',');
    add("--allow-path", arguments.allowed_paths, "A file or folder that they may use. May be repeated")
        ->type_name("PATH");
}

void add_output_options(CLI::App& command, Arguments& arguments) {
    command.add_option("--format", arguments.format,
                       "table, json, csv or parquet (default: table on a terminal, else JSON Lines)");
    command.add_flag("--escape-formulas", arguments.escape_formulas,
                     "In CSV, keep a spreadsheet from running text as a formula");
}

void add_control_commands(CLI::App& app, Arguments& arguments) {
    CLI::App* snapshot =
        add_command(app, arguments, "snapshot", "Copy tables again while the stream flows", snapshot_examples);
    snapshot->add_option("TABLE", arguments.tables, "Names and * patterns (default: every table)");
    snapshot->add_option("--sink", arguments.sink, "Only for this sink. A detached one is joined again")
        ->type_name("NAME")
        ->check(not_empty);
    snapshot->add_option("--source", arguments.source, "Only from this source")->type_name("NAME")->check(not_empty);
    snapshot->add_option("--where", arguments.where, "Only the rows for which this is true at the source")
        ->type_name("SQL")
        ->check(not_empty);
    snapshot->add_flag("--wait", arguments.wait, "End when the sinks have the copies");

    for (CLI::App* command :
         {add_command(app, arguments, "pause", "Hold a source, a sink or a sink's table", pause_examples),
          add_command(app, arguments, "resume", "Go on with what was paused or has failed", resume_examples)}) {
        command->add_option("NAME", arguments.name, "As `tailrace status` shows it")->required();
        command->add_option("--table", arguments.tables, "Only these tables of the sink")
            ->type_name("P,..")
            ->allow_extra_args(false);
    }

    CLI::App* rejects =
        add_command(app, arguments, "rejects", "List the changes that a sink has parked", rejects_examples);
    rejects->add_option("SINK", arguments.sink, "As `tailrace status` shows it")->required()->check(not_empty);
    rejects->add_flag("--retry", arguments.retry, "Apply them again first, and list those that stay");
    add_output_options(*rejects, arguments);
}

void add_comparing_commands(CLI::App& app, Arguments& arguments) {
    CLI::App* verify =
        add_command(app, arguments, "verify", "Compare source and target while both change", verify_examples);
    verify->add_option("SINK", arguments.sink, "As `tailrace status` shows it (default: every sink)")->check(not_empty);
    verify->add_flag("--repair", arguments.repair, "Copy again the rows that differ");
    verify->add_flag("--json", arguments.json, "Print JSON");

    add_command(app, arguments, "cutover", "End a migration: drain, set sequences, verify", cutover_examples)
        ->add_option("SINK", arguments.sink, "As `tailrace status` shows it")
        ->required()
        ->check(not_empty);
}

CLI::Option* add_archive_option(CLI::App& command, Arguments& arguments) {
    return command.add_option("--archive", arguments.archive, "Read this archive, in place of the data directory")
        ->type_name("ADDRESS");
}

void add_index_commands(CLI::App& app, Arguments& arguments) {
    CLI::App* changes =
        add_command(app, arguments, "changes", "Print the latest state of each key that changed", changes_examples);
    CLI::App* history = add_command(app, arguments, "history", "Print every change to one row", history_examples);
    CLI::App* erase = add_command(app, arguments, "erase", "Remove some rows from a log, its archive and the row store",
                                  erase_examples);
    erase->add_option("TOPIC", arguments.topic, "A registered topic, or a captured table by any ending of its name")
        ->required();
    for (CLI::App* command : {changes, history})
        command->add_option("TOPIC", arguments.topic, "A captured table, by any ending of its name")->required();
    history->add_option("KEY", arguments.key_values, "A value for each column of its key")->required();
    for (CLI::App* command : {changes, history}) {
        command->add_option("--since", arguments.since, "As 2026-01-31, '2026-01-31 14:00+01', '2h ago' or start")
            ->type_name("TIME");
        command->add_option("--until", arguments.until, "Leave out what was committed later")->type_name("TIME");
        add_archive_option(*command, arguments);
        add_output_options(*command, arguments);
    }
    changes->add_flag("--keys", arguments.keys, "Leave out the columns that are not in the key");
    changes->add_option("--cursor-file", arguments.file, "Go on from the last run that succeeded, in place of --since")
        ->type_name("FILE")
        ->check(not_empty);
    erase->add_option("--where", arguments.where, "The rows for which this is, or ever was, true")
        ->type_name("SQL")
        ->required()
        ->check(not_empty);
    erase->add_flag("--dry-run", arguments.dry_run, "Only count them");
    erase->add_flag("--yes", arguments.yes, "Do not ask, even on a terminal");

    CLI::App* compact =
        add_command(app, arguments, "compact", "Of a log's old changes, keep only each key's latest", compact_examples);
    compact->add_option("SOURCE", arguments.source, "As `tailrace status` shows it")->required()->check(not_empty);
    compact->add_option("--before", arguments.until, "Those in files that end before this")
        ->type_name("TIME")
        ->required();

    add_command(app, arguments, "restore", "Make a lost log again from its archive", restore_examples)
        ->add_option("ARCHIVE", arguments.archive, "As it was given to --archive")
        ->required();
}

void add_topic_commands(CLI::App& app, Arguments& arguments) {
    CLI::App* topics =
        add_command(app, arguments, "topics", "List topics with their offsets and schemas", topics_examples);
    add_archive_option(*topics, arguments);
    add_output_options(*topics, arguments);

    CLI::App* publish =
        add_command(app, arguments, "publish", "Append a file to a topic, and print its offset", publish_examples);
    publish->add_option("TOPIC", arguments.topic, "Made if there is none")->required();
    publish->add_option("FILE", arguments.file, "CSV, JSON Lines or Parquet; - is standard input")->required();
    publish->add_option("--format", arguments.format, "csv, json or parquet (default: as the file shows)");
    publish->add_option("--encoding", arguments.encoding, "Such as windows-1252 (default: UTF-8 or UTF-16)");
    publish->add_option("--delimiter", arguments.delimiter, "In CSV: a character, or tab (default: as the file shows)");
    publish->add_option("--decimal-mark", arguments.decimal_mark, "In CSV: . or ,");
    publish->add_option("--header-line", arguments.header_line, "In CSV: the line that names the columns, from 1");
    publish->add_option("--empty-rows", arguments.empty_rows, "In CSV: skip them, or keep them as rows of NULLs");
    publish->add_option("--idempotency-key", arguments.key, "A retry with the same key lands once")->type_name("KEY");
    publish->add_flag("--add-columns", arguments.add_columns, "Add the file's new columns to the topic, as nullable");
    publish->add_option("--retain-age", arguments.topic_age, "From now on, free older entries (default: keep all)");
    publish->add_option("--retain-size", arguments.topic_size, "From now on, free the oldest entries past this size");

    CLI::App* tail = add_command(app, arguments, "tail", "Print a topic's rows", tail_examples);
    tail->add_option("TOPIC", arguments.topic, "A registered topic, or a captured table by any ending of its name")
        ->required();
    tail->add_option("--from", arguments.from, "The first offset, or `end` (default: the oldest that is kept)")
        ->type_name("OFFSET");
    tail->add_option("--where", arguments.where, "Only the rows for which this is true")->type_name("SQL");
    tail->add_flag("-f,--follow", arguments.follow, "Wait for more rows, until stopped");
    tail->add_flag("--offsets", arguments.offsets, "Add _offset and _time to a registered topic's rows");
    add_archive_option(*tail, arguments)->excludes("--follow");
    add_output_options(*tail, arguments);
    tail->get_option("--format")
        ->description("table, json, csv, parquet or debezium (default: table on a terminal, else json)");
    add_debezium_option(*tail, arguments);
    for (const auto& setting : sink_settings()) {
        if (setting.key.starts_with("dedupe.")) add_setting(*tail, arguments, setting);
    }

    CLI::App* sql = add_command(app, arguments, "sql", "Run a query over topics", sql_examples);
    sql->add_option("QUERY", arguments.query, "One SELECT, in DuckDB's dialect")->required();
    sql->add_option("--sink", arguments.sink, "Query this DuckDB sink or file, in place of the topics")
        ->type_name("NAME|FILE");
    sql->add_option("--as-of", arguments.until, "A table's name means its rows at this time")
        ->type_name("TIME")
        ->excludes("--sink");
    add_archive_option(*sql, arguments)->excludes("--sink");
    add_output_options(*sql, arguments);
}

void add_deploy_commands(CLI::App& app, Arguments& arguments) {
    CLI::App* generate =
        add_command(app, arguments, "generate", "Expand pipeline definitions into connector files", generate_examples);
    generate->add_option("--out", arguments.out, "Holds ENV/ORG/NAME.json. Stale files are removed")
        ->type_name("DIR")
        ->required()
        ->check(not_empty);
    CLI::App* plan = add_command(app, arguments, "plan", "Show what apply would change", plan_examples);
    plan->add_flag("--json", arguments.json, "Print JSON");
    CLI::App* apply = add_command(app, arguments, "apply",
                                  "Bring a running tailrace or Kafka Connect to what files say", apply_examples);
    for (CLI::App* command : {generate, plan, apply}) {
        command->add_option("FILE", arguments.file, "A file, or a folder with all that is below it")
            ->required()
            ->check(not_empty);
        command->add_flag("--offline", arguments.offline, "Ask no database: leave the columns to run time");
    }
    for (CLI::App* command : {plan, apply}) {
        const auto add = [&](const char* flag, std::string& into, const char* value, const char* help) {
            command->add_option(flag, into, help)->type_name(value)->check(not_empty);
        };
        add("--to", arguments.to, "URL", "The server (default http://127.0.0.1:8083)");
        add("--token-file", arguments.token_file, "FILE", "Holds its token (default $TAILRACE_TOKEN)");
        add("--owner", arguments.owner, "NAME", "What to call the folder (default: its place in git, else its path)");
        command->add_flag("--prune", arguments.prune, "Delete the sinks that these files created and no longer have");
        command->add_flag("--adopt", arguments.adopt, "Mark the connectors that exist as created by these files");
    }
}

void add_agent_command(CLI::App& app, Arguments& arguments) {
    CLI::App* agent =
        app.add_subcommand("agent", "Send a Cassandra node's commit log to a tailrace")->footer(agent_examples);
    const auto add = [&](const char* name, auto& into, const char* value, const char* help) {
        return agent->add_option(name, into, help)->type_name(value)->check(not_empty);
    };
    add("CDC_DIR", arguments.file, "DIR", "The node's cdc_raw")->required();
    add("--source", arguments.source, "NAME", "The source there that it is for")->required();
    add("--to", arguments.to, "URL", "The server (default http://127.0.0.1:8083)");
    add("--token-file", arguments.token_file, "FILE", "Holds its token (default $TAILRACE_TOKEN)");
    add("--node", arguments.name, "NAME", "What to call this node (default: the machine's name)");
}

CLI::App* add_views_command(CLI::App& app, Arguments& arguments) {
    CLI::App* views = add_command(app, arguments, "views", "Keep views in versioned SQL files", views_examples);
    views->require_subcommand(1);
    CLI::App* migrate = add_command(*views, arguments, "migrate", "Apply each new file once, in order", views_examples);
    CLI::Option* dry_run =
        migrate->add_flag("--dry-run", arguments.dry_run, "Only check them, and print what each statement becomes");
    migrate->add_flag("--status", "The same as `views status`")->excludes(dry_run);
    CLI::App* status = add_command(*views, arguments, "status", "List the files, applied or not", views_examples);
    for (CLI::App* command : {migrate, status}) {
        command->add_option("DIR", arguments.file, "Has files such as V000001__name.sql")->required()->check(not_empty);
    }
    return views;
}

Exit run_views_command(const CLI::App& views, const Arguments& arguments) {
    const bool only_lists = views.got_subcommand("status") || views.get_subcommand("migrate")->count("--status") > 0;
    return only_lists ? migration_status_command(arguments) : migrate_views_command(arguments);
}

// The parser's messages repeat what was typed.
std::string without_addresses(std::string message, std::span<char*> typed) {
    for (std::string_view argument : typed) {
        if (!argument.contains(':') && !argument.contains('@') && !argument.contains("password") &&
            !argument.contains("whsec_"))
            continue;
        if (argument.starts_with("--")) argument.remove_prefix(std::min(argument.find('='), argument.size() - 1) + 1);
        for (std::size_t at = 0; !argument.empty() && (at = message.find(argument, at)) != std::string::npos; at += 3) {
            message.replace(at, argument.size(), "...");
        }
    }
    return message;
}

Exit run(std::span<char*> typed) {
    Arguments arguments;
    CLI::App app{"Copies every change that a database makes to other databases, exactly once.", "tailrace"};
    app.get_formatter()->enable_footer_formatting(false);
    app.footer(overview)->require_subcommand(0, 1)->set_version_flag("--version", "tailrace " TAILRACE_VERSION);
    app.add_option("--data", arguments.data)->envname("TAILRACE_DATA")->group("");

    CLI::App* sync = add_command(app, arguments, "sync", "Create what is missing, copy, and follow", sync_examples);
    add_pipeline_options(*sync, arguments);
    sync->add_flag("--once", arguments.once, "End when all that was committed before the start has been delivered");

    CLI::App* run_files =
        add_command(app, arguments, "run", "The same for many sources and sinks, from files", run_examples);
    run_files->add_option("FILE", arguments.file, "A YAML or connector file, or a folder of them");
    run_files->add_flag("--once", arguments.once,
                        "End when all that was committed before the start has been delivered");
    add_allow_options(*run_files, arguments, add_listen_option(*run_files, arguments));
    add_connector_options(*run_files, arguments);
    run_files->add_option("--worker", arguments.worker, "This worker's name in a cluster (default: the host's)")
        ->type_name("NAME")
        ->check(not_empty);
    run_files
        ->add_option("--state-copy", arguments.state_copy,
                     "Where a cluster keeps copies of row stores and view state: s3://…, or none")
        ->type_name("ADDRESS")
        ->check(not_empty);
    add_listen_option(*sync, arguments);
    add_listen_option(*add_command(app, arguments, "registry", "Serve the built-in schema registry", registry_examples),
                      arguments)
        ->required();

    CLI::App* check = add_command(app, arguments, "check", "List every problem that sync would meet; changes nothing",
                                  check_examples);
    add_pipeline_options(*check, arguments);
    check->get_option("SOURCE")
        ->description("The database to capture, or a YAML file or a folder of them")
        ->required(false);
    add_connector_options(*check, arguments);
    check->add_flag("--offline", arguments.offline, "Check the files alone: connect to nothing, and resolve no secret");
    check->add_flag("--sql", arguments.sql, "Print the fixes as a script for the database's owner");

    CLI::App* status = add_command(app, arguments, "status", "Show each source, table and sink", status_examples);
    status->add_flag("--json", arguments.json, "Print JSON");

    add_deploy_commands(app, arguments);
    add_control_commands(app, arguments);
    add_comparing_commands(app, arguments);

    CLI::App* drop =
        add_command(app, arguments, "drop", "Remove a sink, a topic, or a source with its slot and log", drop_examples);
    drop->add_option("NAME", arguments.name, "As `tailrace status` or `tailrace topics` shows it")->required();
    drop->add_flag("--yes", arguments.yes, "Do not ask");

    add_topic_commands(app, arguments);
    add_index_commands(app, arguments);
    add_command(app, arguments, "move", "Move a stopped data directory into a cluster", move_examples)
        ->get_option("--cluster")
        ->required();
    add_agent_command(app, arguments);
    const CLI::App* views = add_views_command(app, arguments);
    app.add_subcommand("completion", "Print a shell's script for completing commands and options")
        ->footer("Examples:\n  source <(tailrace completion bash)")
        ->add_option("SHELL", arguments.name, "bash, zsh or fish")
        ->required();
    if (typed.size() > 1 && typed[1] == completion_argument) return complete(syntax_of(app), typed.subspan(2));

    try {
        app.parse(static_cast<int>(typed.size()), typed.data());
    } catch (const CLI::Success& request) {
        app.exit(request);
        return Exit::done;
    } catch (const CLI::ParseError& error) {
        const std::string command =
            app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
        throw Error{ErrorKind::usage, without_addresses(error.what(), typed), "See `tailrace " + command + "--help`."};
    }
    if (arguments.data.empty() || arguments.data.contains("://")) {
        throw Error{ErrorKind::usage, "--data is not the path of a directory", "Give one such as ./tailrace-data."};
    }
    if (arguments.log_format == "json") report::say_in_json();
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name();
    const std::optional<ClusterAccess> cluster = access_for(command, arguments);
    if (sync->parsed()) return sync_command(arguments);
    if (run_files->parsed()) return run_command(arguments);
    if (check->parsed()) return check_command(arguments);
    if (status->parsed()) return status_command(arguments);
    if (app.got_subcommand("generate")) return generate_command(arguments);
    if (app.got_subcommand("plan")) return plan_command(arguments);
    if (app.got_subcommand("apply")) return apply_command(arguments);
    if (app.got_subcommand("snapshot")) return snapshot_command(arguments);
    if (app.got_subcommand("pause")) return pause_command(arguments);
    if (app.got_subcommand("resume")) return resume_command(arguments);
    if (app.got_subcommand("rejects")) return rejects_command(arguments);
    if (app.got_subcommand("verify")) return verify_command(arguments);
    if (app.got_subcommand("cutover")) return cutover_command(arguments);
    if (drop->parsed()) return drop_command(arguments);
    if (app.got_subcommand("registry")) return registry_command(arguments);
    if (app.got_subcommand("topics")) return topics_command(arguments);
    if (app.got_subcommand("publish")) return publish_command(arguments);
    if (app.got_subcommand("tail")) return tail_command(arguments);
    if (app.got_subcommand("sql")) return sql_command(arguments);
    if (app.got_subcommand("changes")) return changes_command(arguments);
    if (app.got_subcommand("history")) return history_command(arguments);
    if (app.got_subcommand("erase")) return erase_command(arguments);
    if (app.got_subcommand("compact")) return compact_command(arguments);
    if (app.got_subcommand("restore")) return restore_command(arguments);
    if (app.got_subcommand("move")) return move_command(arguments);
    if (app.got_subcommand("agent")) return agent_command(arguments);
    if (app.got_subcommand("completion")) return completion_command(arguments.name.value_or(""));
    if (views->parsed()) return run_views_command(*views, arguments);
    std::cerr << app.help();
    return Exit::usage;
}

}  // namespace
}  // namespace tailrace::cli

int main(int count, char** typed) {
    using namespace tailrace;
    // A closed socket and a file-size limit should be errors with a message, not sudden death.
    static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
    // Frames come and go by the megabyte. Handing each back to the kernel would cost a page fault for every page.
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    try {
        if (count == 2 && typed[1] == server::worker_argument) return server::serve_confined_sql(&cli::mount_cluster);
        return static_cast<int>(cli::run({typed, static_cast<std::size_t>(count)}));
    } catch (const Stopped&) {
        report::info("Stopped. `tailrace status` shows how far it got.");
        return static_cast<int>(cli::Exit::failed);
    } catch (const std::exception&) {
        const Error error = current_error();
        report::error(error);
        return static_cast<int>(error.kind() == ErrorKind::usage ? cli::Exit::usage : cli::Exit::failed);
    }
}
