// any        := all (OR all)*
// all        := term (AND term)*
// term       := NOT term | '(' any ')' | column test?
// test       := operator literal | IS [NOT] NULL | [NOT] IN '(' literal, .. ')' | [NOT] BETWEEN literal AND literal
//
// This parser reports nothing. At the first thing it is unsure of it gives up, and DuckDB judges the whole text.

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include <algorithm>

#include "base/text.h"
#include "query/simple_condition.h"
#include "query/sql_text.h"

namespace tailrace {
namespace {

using Condition = SimpleCondition;
using Kind = Condition::Kind;
using Id = arrow::Type;

constexpr int max_depth = 16;
constexpr std::size_t max_list_items = 64;  // Beyond this DuckDB's hash join wins on large batches.
constexpr unsigned any_order = Condition::less | Condition::equal | Condition::greater;

// What DuckDB does not take for a column's name. A test compares this with duckdb_keywords().
constexpr std::string_view keywords =
    " all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case cast check"
    " collate collation column columns concurrently constraint create cross default deferrable desc describe distinct"
    " do else end except false fetch for foreign freeze from full generated glob group having ilike in initially inner"
    " intersect into is isnull join lambda lateral leading left like limit map natural not notnull null offset on only"
    " or order outer overlaps pivot pivot_longer pivot_wider placing positional primary qualify references returning"
    " right select semi show similar some struct summarize symmetric table tablesample then to trailing true try_cast"
    " union unique unpack unpivot using variadic verbose when where window with ";

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool holds_strings(const arrow::DataType& type) {
    const Id::type id =
        type.id() == Id::DICTIONARY ? static_cast<const arrow::DictionaryType&>(type).value_type()->id() : type.id();
    return arrow::is_string(id) || id == Id::STRING_VIEW;
}

class Parser {
public:
    Parser(std::string_view text, const arrow::Schema& schema)
        : rest_(text), schema_(schema), columns_(schema.field_names()) {}

    std::optional<Condition> parse() {
        Condition condition = any(false, 0);
        skip_spaces(rest_);
        if (unsure_ || !rest_.empty()) return std::nullopt;
        return condition;
    }

private:
    Condition give_up() {
        unsure_ = true;
        rest_ = {};
        return {};
    }

    bool symbol(std::string_view wanted) {
        skip_spaces(rest_);
        if (!rest_.starts_with(wanted)) return false;
        rest_.remove_prefix(wanted.size());
        return true;
    }

    bool keyword(std::string_view wanted) {
        skip_spaces(rest_);
        std::string_view after = rest_;
        if (lower_case(take_word(after)) != wanted) return false;
        rest_ = after;
        return true;
    }

    static Condition joined(Kind kind, bool negated, std::vector<Condition> parts) {
        if (parts.size() == 1) return std::move(parts.front());
        return {.kind = (kind == Kind::all) != negated ? Kind::all : Kind::any, .parts = std::move(parts)};
    }

    Condition any(bool negated, int depth) {
        std::vector<Condition> alternatives;
        do {
            std::vector<Condition> terms;
            do {
                terms.push_back(term(negated, depth));
            } while (keyword("and"));
            alternatives.push_back(joined(Kind::all, negated, std::move(terms)));
        } while (keyword("or"));
        return joined(Kind::any, negated, std::move(alternatives));
    }

    Condition term(bool negated, int depth) {
        if (depth > max_depth) return give_up();
        if (keyword("not")) return term(!negated, depth + 1);
        if (symbol("(")) {
            Condition inner = any(negated, depth + 1);
            return symbol(")") ? std::move(inner) : give_up();
        }
        const std::optional<int> index = column();
        return index ? test(*index, negated) : give_up();
    }

    std::optional<int> column() {
        std::optional<std::string> name = take_quoted(rest_, '"');
        if (!name) {
            name = take_word(rest_);
            // Some characters beyond ASCII are spaces to DuckDB.
            const auto plain = [](char c) { return c != '$' && static_cast<unsigned char>(c) < 0x80; };
            if (!std::ranges::all_of(*name, plain) || is_digit((*name)[0])) return std::nullopt;
            if (keywords.contains(' ' + lower_case(*name) + ' ')) return std::nullopt;
        }
        return name->empty() ? std::nullopt : find_column(columns_, *name);
    }

    Condition test(int index, bool negated) {
        const arrow::DataType& type = *schema_.field(index)->type();
        Condition leaf{.kind = Kind::compare, .column = index, .type_id = type.id()};
        if (keyword("is")) {
            leaf.kind = keyword("not") != negated ? Kind::is_not_null : Kind::is_null;
            const bool has_bitmap = arrow::is_primitive(type.id()) || holds_strings(type);
            return keyword("null") && has_bitmap ? std::move(leaf) : give_up();
        }
        if (const unsigned accepts = comparison(); accepts != 0) return compared(leaf, accepts, negated);

        const bool inverted = keyword("not");
        negated = negated != inverted;
        std::vector<Condition> parts;
        if (keyword("between")) {
            parts.push_back(compared(leaf, Condition::greater | Condition::equal, negated));
            if (!keyword("and")) return give_up();
            parts.push_back(compared(leaf, Condition::less | Condition::equal, negated));
            return joined(Kind::all, negated, std::move(parts));
        }
        if (keyword("in")) {
            if (!symbol("(")) return give_up();
            do {
                parts.push_back(compared(leaf, Condition::equal, negated));
            } while (parts.size() < max_list_items && symbol(","));
            return symbol(")") ? joined(Kind::any, negated, std::move(parts)) : give_up();
        }
        if (inverted || type.id() != Id::BOOL) return give_up();
        leaf.accepts = Condition::equal;
        leaf.integer = negated ? 0 : 1;
        return leaf;
    }

    unsigned comparison() {
        // To DuckDB, "!=-" is one operator, and an unknown one.
        if (symbol("!=")) return rest_.starts_with('-') ? give_up().accepts : Condition::less | Condition::greater;
        if (symbol("<>")) return Condition::less | Condition::greater;
        if (symbol("<=")) return Condition::less | Condition::equal;
        if (symbol(">=")) return Condition::greater | Condition::equal;
        if (symbol("<")) return Condition::less;
        if (symbol(">")) return Condition::greater;
        return symbol("==") || symbol("=") ? Condition::equal : 0;
    }

    Condition compared(Condition leaf, unsigned accepts, bool negated) {
        leaf.accepts = negated ? any_order & ~accepts : accepts;
        skip_spaces(rest_);
        return literal(*schema_.field(leaf.column)->type(), leaf) ? std::move(leaf) : give_up();
    }

    bool literal(const arrow::DataType& type, Condition& leaf) {
        if (holds_strings(type)) {
            std::optional<std::string> text = take_quoted(rest_, '\'');
            leaf.text = text.value_or("");
            return text.has_value();
        }
        if (type.id() == Id::BOOL) {
            leaf.integer = keyword("true") ? 1 : 0;
            return leaf.integer == 1 || keyword("false");
        }
        const std::string_view text = number();
        if (arrow::is_integer(type.id())) {
            const std::optional<std::int64_t> value = parse_number<std::int64_t>(text);
            leaf.integer = value.value_or(0);
            return value && (type.id() != Id::UINT64 || *value >= 0);
        }
        // DuckDB reads a decimal and divides it by a power of ten in the column's type. That is the nearest value only
        // while both are exact in that type.
        const auto digits = std::ranges::count_if(text, is_digit);
        std::optional<double> value;
        if (type.id() == Id::FLOAT && digits <= 7) value = parse_number<float>(text);
        if (type.id() == Id::DOUBLE && digits <= 15) value = parse_number<double>(text);
        leaf.real = value.value_or(0);
        return value.has_value();
    }

    // Digits, with an optional sign and point. Empty if more of a word follows, as in 1e3, 1_000 and 0x1F.
    std::string_view number() {
        const std::size_t end =
            std::min(rest_.find_first_not_of("0123456789.", rest_.starts_with('-') ? 1 : 0), rest_.size());
        const std::string_view text = rest_.substr(0, end);
        rest_.remove_prefix(end);
        return !rest_.empty() && is_name_character(rest_.front()) ? "" : text;
    }

    std::string_view rest_;
    const arrow::Schema& schema_;
    std::vector<std::string> columns_;
    bool unsure_ = false;
};

}  // namespace

std::optional<SimpleCondition> parse_simple_condition(std::string_view text, const arrow::Schema& schema) {
    return Parser{text, schema}.parse();
}

}  // namespace tailrace
