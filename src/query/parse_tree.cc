#include "query/parse_tree.h"

#include <algorithm>
#include <array>
#include <format>

#include "base/text.h"
#include "query/sql_text.h"

namespace tailrace {
namespace {

// These read or change the engine's state, bind SQL of their own, or cannot be interrupted.
constexpr std::string_view forbidden_functions[] = {"current_setting", "currval",  "getenv",   "json_serialize_plan",
                                                    "nextval",         "sleep_ms", "write_log"};

// These differ from one call to the next, so a replay would not give the same rows.
constexpr std::string_view volatile_functions[] = {"current_connection_id",
                                                   "current_query",
                                                   "current_query_id",
                                                   "current_transaction_id",
                                                   "gen_random_uuid",
                                                   "random",
                                                   "setseed",
                                                   "stats",
                                                   "txid_current",
                                                   "uuid",
                                                   "uuidv4",
                                                   "uuidv7",
                                                   "vector_type"};

constexpr std::array clock_names{"ago",
                                 "current_date",
                                 "current_localtime",
                                 "current_localtimestamp",
                                 "current_time",
                                 "current_timestamp",
                                 "get_current_time",
                                 "get_current_timestamp",
                                 "localtime",
                                 "localtimestamp",
                                 "now",
                                 "pg_conf_load_time",
                                 "pg_postmaster_start_time",
                                 "today",
                                 "transaction_timestamp",
                                 "txid_current"};

Error too_deep(std::string_view what) {
    return invalid_query(std::format("the {} is nested more than {} deep", what, max_sql_nesting),
                         "Write it with fewer levels of operators, calls and subqueries.");
}

bool deeper_than(const Tree& tree, int levels) {
    if (!tree.is_structured()) return false;
    if (tree.contains("class") || tree.contains("modifiers")) --levels;
    return levels < 0 || std::ranges::any_of(tree, [&](const Tree& child) { return deeper_than(child, levels); });
}

void forget_locations(Tree& tree) {
    if (!tree.is_structured()) return;
    if (tree.is_object()) tree.erase("query_location");
    for (Tree& child : tree) forget_locations(child);
}

bool is_about_a_view(std::string_view sql) {
    const auto next_word = [&] {
        skip_spaces(sql);
        return lower_case(take_word(sql));
    };
    const std::string verb = next_word();
    std::string kind = next_word();
    if (kind == "or" && next_word() == "replace") kind = next_word();
    return (verb == "create" || verb == "drop") && kind == "materialized";
}

}  // namespace

std::optional<Tree> parse_select(duck::Connection& connection, std::string_view sql, std::string_view what) {
    Tree parsed = Tree::parse(connection.call("json_serialize_sql", sql), nullptr, false);
    // DuckDB writes an infinite constant in a way that is not JSON.
    if (parsed.is_discarded()) {
        throw invalid_query(std::format("the {} holds a number too large for a double", what),
                            "Write 'infinity'::double if that is what is meant.");
    }
    if (parsed.at("error").get<bool>()) {
        const std::string_view report = text_of(parsed, "error_message");
        if (report.starts_with("Only SELECT")) return std::nullopt;
        if (report.contains("expression depth") || report.starts_with("memory exhausted")) throw too_deep(what);
        if (is_about_a_view(sql))
            throw invalid_query("a view cannot be made or dropped here",
                                "Use `tailrace sql`, or the server's /api/v1/views.");
        throw invalid_query(std::format("the {} is not valid SQL: {}", what, report),
                            "Correct it. Text goes in single quotes, and a name that is a keyword or holds "
                            "punctuation in double quotes.");
    }
    if (parsed.at("statements").size() != 1) return std::nullopt;
    Tree query = std::move(parsed["statements"][0].at("node"));
    if (deeper_than(query, max_sql_nesting + 1)) throw too_deep(what);
    walk(query, [&](const Tree& node) {
        if (text_of(node, "class") == "PARAMETER") {
            throw invalid_query(std::format("a {} cannot have parameters", what), "Write the value in its place.");
        }
        const std::string function = lower_case(text_of(node, "function_name"));
        if (std::ranges::contains(forbidden_functions, function)) {
            throw invalid_query(std::format("a {} cannot call {}()", what, function), "Leave that call out.");
        }
        return true;
    });
    return query;
}

std::string_view text_of(const Tree& node, const char* key) {
    const auto member = node.find(key);
    if (member == node.end() || !member->is_string()) return {};
    return member->get_ref<const std::string&>();
}

void walk(const Tree& tree, const std::function<bool(const Tree&)>& visit) {
    if (!tree.is_structured() || (tree.is_object() && !visit(tree))) return;
    for (const Tree& child : tree) walk(child, visit);
}

std::vector<std::string> column_path(const Tree& node) {
    if (text_of(node, "class") == "COLUMN_REF") return node.at("column_names").get<std::vector<std::string>>();
    std::vector<std::string> path;
    if (text_of(node, "class") != "FUNCTION") return path;
    for (const char* key : {"catalog", "schema"}) {
        if (!text_of(node, key).empty()) path.emplace_back(text_of(node, key));
    }
    return path;
}

bool is_volatile(std::string_view function) { return std::ranges::contains(volatile_functions, function); }

bool reads_the_clock(std::string_view name, const Tree& node) {
    return std::ranges::contains(clock_names, name) ||
           (name == "age" && node.contains("children") && node.at("children").size() == 1);
}

void spell_out_doubles(Tree& tree) {
    if (!tree.is_structured()) return;
    if (text_of(tree, "class") != "CONSTANT" || text_of(tree["value"]["type"], "id") != "DOUBLE") {
        for (Tree& child : tree) spell_out_doubles(child);
        return;
    }
    Tree text = tree;
    text["alias"] = "";
    text["value"]["type"]["id"] = "VARCHAR";
    text["value"]["value"] = tree["value"]["value"].dump();
    tree = {{"class", "CAST"},
            {"type", "OPERATOR_CAST"},
            {"alias", tree["alias"]},
            {"child", text},
            {"cast_type", tree["value"]["type"]},
            {"try_cast", false}};
}

bool same_meaning(Tree a, Tree b) {
    forget_locations(a);
    forget_locations(b);
    return a == b;
}

}  // namespace tailrace
