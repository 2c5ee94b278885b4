#include "migrations/script.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "migrations/collections.h"
#include "migrations/sink_connector.h"
#include "migrations/sink_list.h"

namespace tailrace::migrations {
namespace {

constexpr std::array<std::pair<std::string_view, std::string_view>, 12> unsupported_statements{{
    {"insert into", "Send rows with `tailrace publish`. To merge streams, write a view with UNION ALL."},
    {"create source connector", "Give the connector's file to `tailrace run`, and then name its topics here."},
    {"create type", "Write the type out where it is used."},
    {"drop type", "Leave it out."},
    {"alter", "Write CREATE OR REPLACE."},
    {"terminate", "Leave it out: DROP stops the query."},
    {"pause", "Run `tailrace pause`."},
    {"resume", "Run `tailrace resume`."},
    {"run script", "Make that script a migration of its own."},
    {"assert", "Leave it out: a missing topic or column is refused anyway."},
    {"select", "Run queries with `tailrace sql`."},
    {"explain", "Run it with `tailrace sql`."},
}};

// These tune Kafka Streams, and change no result here.
constexpr auto idle_settings = std::to_array<std::string_view>(
    {"cache.max.bytes.buffering", "statestore.cache.max.bytes", "commit.interval.ms", "processing.guarantee",
     "num.stream.threads", "max.task.idle.ms", "replication.factor", "ksql.suppress.enabled",
     "ksql.query.pull.table.scan.enabled"});

class Script {
public:
    Script(const MigrationFile& file, Draft& draft) : file_(file), draft_(draft), before_(draft.definitions) {}

    std::string run(const ViewEditor& editor) {
        std::string result;
        try {
            const std::vector<views::Collection> of_earlier_files = draft_.definitions.collections;
            const std::vector<StatementText> statements = split_statements(file_.text);
            if (statements.empty()) warn(file_.name() + " has no statement", "Check that its comments end.");
            for (const StatementText& statement : statements) {
                line_ = statement.line;
                const views::Definitions earlier = draft_.definitions;
                const std::string sql = run_statement({with_variables(statement.text), line_});
                if (!sql.empty()) result += fmt::format("-- {}:{}\n{}\n\n", file_.name(), line_, sql);
                note_changes(earlier);
                warn_of_repeated_lookups(sql, of_earlier_files);
            }
            check_result(editor);
        } catch (const PlacedError&) {
            throw;
        } catch (const Refusal& refusal) {
            throw refusal.within(fmt::format("{}:{}", file_.path.string(), refusal.line));
        } catch (const Error& error) {
            throw error.within(fmt::format("{}:{}", file_.path.string(), line_));
        }
        return result;
    }

private:
    void warn(std::string message, std::string remedy) {
        draft_.warnings.push_back(Problem::warning(std::move(message), std::move(remedy)));
    }

    // A stream's view does not keep ROWTIME, so a reader that needs it works the stream out again.
    void warn_of_repeated_lookups(const std::string& sql, const std::vector<views::Collection>& streams) {
        for (const views::Collection& stream : streams) {
            if (!stream.is_view || !stream.sql.contains("lookup(") || !sql.contains(stream.sql)) continue;
            warn(fmt::format("{}:{}: this needs the ROWTIME of {}, so that stream's past events are joined again, with "
                             "its table as it is now",
                             file_.name(), line_, stream.name),
                 "To read them as they were, name a column of the stream's with TIMESTAMP = 'column'.");
        }
    }

    static void refuse_undefined_variables(const Tokens& tokens, std::span<const Token> all) {
        for (const Token& token : all) {
            const std::size_t at = token.written.find("${");
            if (at == std::string_view::npos || !token.written.substr(at).contains('}')) continue;
            tokens.refuse("this statement has a variable that is not defined", "DEFINE it above, in the same file.");
        }
    }

    // What is not defined stays, since connectors have ${topic} and ${env:NAME}.
    [[nodiscard]] std::string with_variables(std::string text) const {
        for (std::size_t at = 0; (at = text.find("${", at)) != std::string::npos;) {
            const std::size_t size = std::min(text.find_first_of("}$", at + 1), text.size()) - at;
            const auto found = variables_.find(lower_case(text.substr(at + 2, size - 2)));
            if (found != variables_.end()) text.replace(at, size + 1, found->second);
            at += found != variables_.end() ? found->second.size() : size;
            if (text.size() > 2 * views::longest_sql_bytes)
                throw Error{ErrorKind::usage, "its variables make the statement too long", "Shorten them."};
        }
        return text;
    }

    std::string run_statement(const StatementText& statement) {
        const std::vector<Token> all = tokenize(statement.text, line_);
        Tokens tokens{all, line_};
        for (const auto& [phrase, remedy] : unsupported_statements) {
            if (tokens.take(phrase))
                tokens.refuse(upper_case(phrase) + " is not supported in a migration", std::string{remedy});
        }
        if (const std::optional<views::Statement> own = views::parse_statement(statement.text))
            return run_own(*own, statement.text);
        if (tokens.take("create sink connector")) return create_sink(tokens);
        refuse_undefined_variables(tokens, all);
        if (tokens.take("drop connector")) return drop_sink(tokens);
        if (tokens.take("drop stream")) return drop_collection(tokens, true, draft_);
        if (tokens.take("drop table")) return drop_collection(tokens, false, draft_);
        if (tokens.peek().is("create")) return create_collection(statement, draft_);
        if (tokens.take("set")) {
            set(tokens);
        } else if (tokens.take("unset")) {
            tokens.text();
        } else if (tokens.take("define")) {
            const std::string name = lower_case(tokens.name());
            tokens.expect("=");
            variables_[name] = tokens.text();
        } else if (tokens.take("undefine")) {
            variables_.erase(lower_case(tokens.name()));
        } else {
            tokens.refuse("this is not a statement that a migration takes",
                          "Begin it with CREATE, DROP, SET or DEFINE.");
        }
        tokens.expect_end();
        return {};
    }

    std::string run_own(views::Statement statement, const std::string& text) {
        const views::Collection* collection = draft_.find(statement.view.name);
        if (collection != nullptr && (collection->is_view || statement.kind == views::Statement::Kind::create)) {
            throw Error{ErrorKind::usage, collection->name + " was made by one of ksqlDB's statements",
                        "Change it by those, or drop it first with DROP STREAM or DROP TABLE."};
        }
        statement.view.origin = views::ViewDefinition::Origin::migration;
        apply_statement(statement, draft_.definitions);
        return text + ";";
    }

    static void set(Tokens& tokens) {
        std::string key = tokens.text();
        if (key.starts_with("ksql.streams.")) key.erase(0, std::string_view{"ksql.streams."}.size());
        tokens.expect("=");
        const std::string value = lower_case(tokens.text());
        if (key == "auto.offset.reset" && value != "earliest")
            tokens.refuse("auto.offset.reset can only be earliest",
                          "A view reads all that is kept. To skip the past, filter by ROWTIME.");
        if (key != "auto.offset.reset" && !std::ranges::contains(idle_settings, key))
            tokens.refuse(fmt::format("the setting {} is not supported", unless_address(key)), "Leave it out.");
    }

    std::string create_sink(Tokens& tokens) {
        const bool is_lenient = tokens.take("if not exists");
        const std::string name = name_from(tokens.name());
        tokens.expect("with");
        const PropertyList properties = take_properties(tokens);
        tokens.expect_end();
        if (has_connector(draft_.definitions.sinks, name)) {
            if (is_lenient) return fmt::format("-- There is a sink {} already.", name);
            throw Error{ErrorKind::usage, fmt::format("there is a sink {} already", name),
                        "To change it, drop it earlier in this file."};
        }
        if (name == views::source_name || draft_.other_names.contains(name) ||
            draft_.definitions.find(name) != nullptr || std::ranges::contains(draft_.world.topics, name))
            throw Error{ErrorKind::usage, name + " is the name of a source, a sink, a view or a topic",
                        "Give the connector another."};
        const views::DeclaredSink sink = declare_sink(name, properties, file_.path, draft_);
        return fmt::format("-- Sink {} takes {}.", add_connector(draft_.definitions.sinks, sink), join(sink.views));
    }

    std::string drop_sink(Tokens& tokens) {
        const bool is_lenient = tokens.take("if exists");
        const std::string name = name_from(tokens.name());
        tokens.expect_end();
        if (has_connector(draft_.definitions.sinks, name)) {
            remove_connector(draft_.definitions.sinks, name);
            return fmt::format("-- Drops connector {}. Its tables stay.", name);
        }
        if (!is_lenient)
            tokens.refuse("no migration has declared a sink " + name, "Check the name, or write IF EXISTS.");
        return fmt::format("-- There is no sink {}.", name);
    }

    void note_changes(const views::Definitions& earlier) {
        for (const views::Definitions* all : {&earlier, &std::as_const(draft_.definitions)}) {
            for (const views::ViewDefinition& view : all->views) {
                const views::ViewDefinition* other = (all == &earlier ? draft_.definitions : earlier).find(view.name);
                if (other == nullptr || *other != view) last_change_ = lines_[view.name] = line_;
            }
        }
    }

    void blame(const std::string& view) { line_ = lines_.contains(view) ? lines_.at(view) : last_change_; }

    void check_result(const ViewEditor& editor) {
        std::optional<Error> first;
        // Of several faults, the earliest is likely to have caused the others.
        int earliest = 0;
        for (const auto& [view, error] : editor.check(before_, draft_.definitions, draft_.world)) {
            blame(view);
            if (first && line_ >= earliest) continue;
            first = error.within("view " + view);
            earliest = line_;
        }
        if (first) throw Refusal{earliest, first->message(), first->remedy()};
        for (const views::DeclaredSink& sink : draft_.definitions.sinks) {
            for (const std::string& view : sink.views) {
                if (draft_.definitions.find(view) != nullptr || !lines_.contains(view)) continue;
                throw Refusal{lines_.at(view), fmt::format("sink {} takes {}", sink.name, view),
                              "Drop that connector too."};
            }
        }
    }

    const MigrationFile& file_;
    Draft& draft_;
    const views::Definitions before_;
    std::map<std::string, std::string> variables_;
    std::map<std::string, int> lines_;  // Of the last statement that changed each view.
    int line_ = 1;
    int last_change_ = 1;
};

}  // namespace

std::string run_script(const MigrationFile& file, const ViewEditor& editor, Draft& draft) {
    return Script{file, draft}.run(editor);
}

}  // namespace tailrace::migrations
