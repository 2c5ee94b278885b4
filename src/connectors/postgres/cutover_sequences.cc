// A target's sequence answers to the source's that feeds the same column, whatever either is called, or else to the one
// of its name. It moves to the furthest of that one's value, its own, and the values in its columns.
#include "connectors/postgres/cutover_sequences.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "change/cell.h"
#include "connectors/postgres/connection.h"

namespace tailrace::postgres {
namespace {

// A column holds a sequence's very values if it is a number, and has no default or one that is just nextval().
constexpr const char* sequences_query = R"(
WITH feeds AS (
  SELECT objid AS sequence, refobjid AS relation, refobjsubid AS number FROM pg_depend
  WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype IN ('a', 'i')
  UNION
  SELECT refobjid, adrelid, adnum FROM pg_attrdef a JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = a.oid
  WHERE refclassid = 'pg_class'::regclass)
SELECT format('%I.%I', n.nspname, c.relname), seqincrement, seqmin, seqmax, seqcycle,
       has_schema_privilege(n.oid, 'USAGE') AND has_sequence_privilege(seqrelid, 'SELECT'), f.relation, a.attname,
       CASE WHEN t.typcategory = 'N' AND coalesce(pg_get_expr(d.adbin, d.adrelid) = format('nextval(%L::regclass)', c.oid::regclass), true)
       THEN f.relation::regclass END
FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = c.relnamespace
LEFT JOIN feeds f ON f.sequence = c.oid
LEFT JOIN pg_attribute a ON a.attrelid = f.relation AND a.attnum = f.number
LEFT JOIN pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_attrdef d ON d.adrelid = f.relation AND d.adnum = f.number
WHERE c.relpersistence <> 't' AND (f.relation IS NULL OR f.relation = ANY($1::oid[])) ORDER BY 1)";

struct OwnSequence {
    struct Fed {
        Oid table = 0;
        std::string column;
        std::string holder;  // The table's quoted name, if the column holds the sequence's very values.
    };

    std::string name;
    std::int64_t increment = 1;
    std::int64_t least = 0;
    std::int64_t most = 0;
    bool cycles = false;
    bool is_readable = false;
    std::vector<Fed> columns;

    [[nodiscard]] Int128 next_after(Sequence::State state) const {
        return Int128{state.value} + (state.is_used ? increment : 0);
    }
    [[nodiscard]] bool is_past(Sequence::State a, Sequence::State b) const {
        return increment > 0 ? next_after(a) > next_after(b) : next_after(a) < next_after(b);
    }
};

std::vector<OwnSequence> list_sequences(Connection& connection, const std::string& tables) {
    std::vector<OwnSequence> sequences;
    for (Fields row : connection.query(sequences_query, {tables})) {
        OwnSequence sequence{
            row.text(), row.number<std::int64_t>(), row.number<std::int64_t>(), row.number<std::int64_t>(), row.flag(),
            row.flag()};
        if (sequences.empty() || sequences.back().name != sequence.name) sequences.push_back(std::move(sequence));
        if (const Oid table = row.number<Oid>(); table != 0)
            sequences.back().columns.push_back({table, row.text(), row.text()});
    }
    return sequences;
}

Sequence::State state_of(Connection& connection, const OwnSequence& sequence) {
    const Result found = connection.execute("SELECT last_value, is_called FROM " + sequence.name);
    Fields fields = found.first();
    return {fields.number<std::int64_t>(), fields.flag()};
}

// The value at the sequence's very end is passed over: it is a sentinel, and would leave nothing to hand out.
std::optional<Sequence::State> furthest_in(Connection& connection, const OwnSequence& sequence,
                                           const OwnSequence::Fed& fed) {
    const bool rises = sequence.increment > 0;
    const Result found = connection.execute(
        fmt::format("SELECT {0}({1})::bigint FROM {2} WHERE {1} BETWEEN {3} AND {4}", rises ? "max" : "min",
                    quote(fed.column), fed.holder, sequence.least + (rises ? 0 : 1), sequence.most - (rises ? 1 : 0)));
    const std::optional<std::int64_t> value = parse_number<std::int64_t>(found.first().text());
    return value ? std::optional{Sequence::State{*value, true}} : std::nullopt;
}

std::vector<const Sequence*> counterparts(const OwnSequence& own, std::span<const Sequence> at_source,
                                          const std::map<Oid, TableId>& tables) {
    std::vector<const Sequence*> found;
    for (const Sequence& sequence : at_source) {
        const bool shares_a_column = std::ranges::any_of(own.columns, [&](const OwnSequence::Fed& fed) {
            return std::ranges::contains(sequence.columns, std::pair{tables.at(fed.table), fed.column});
        });
        if (shares_a_column) found.push_back(&sequence);
    }
    const auto namesake = std::ranges::find(at_source, own.name, &Sequence::name);
    if (found.empty() && namesake != at_source.end()) found.push_back(&*namesake);
    return found;
}

// Without the source's value, the columns still tell what is taken.
Problem unreadable(const Sequence& sequence, const OwnSequence& own) {
    const bool has_columns = !own.columns.empty() && !std::ranges::contains(own.columns, "", &OwnSequence::Fed::holder);
    return {fmt::format("the source's sequence {} may not be read, so {} {}", sequence.name, own.name,
                        has_columns ? "was set only past the values in its columns" : "could not be set"),
            "At the source, grant the role SELECT on it.",
            {},
            has_columns ? Problem::Severity::warning : Problem::Severity::blocking};
}

void set_sequence(Connection& connection, const OwnSequence& own, std::span<const Sequence* const> sources,
                  SequencesSet& result) {
    Sequence::State state = state_of(connection, own);
    const auto reach = [&](std::optional<Sequence::State> other) {
        if (other && own.is_past(*other, state)) state = *other;
    };
    for (const OwnSequence::Fed& fed : own.columns) {
        if (!fed.holder.empty()) reach(furthest_in(connection, own, fed));
    }
    for (const Sequence* source : sources) {
        if (!source->state) {
            result.problems.push_back(unreadable(*source, own));
        } else if (own.cycles) {
            state = *source->state;
        } else if (source->rises == (own.increment > 0)) {
            reach(source->state);
        }
    }
    connection.query("SELECT setval($1::regclass, $2, $3)",
                     {own.name, std::to_string(state.value), state.is_used ? "t" : "f"});
    result.values.push_back(fmt::format("{} goes on {} {}", own.name, state.is_used ? "after" : "at", state.value));
}

}  // namespace

std::vector<Sequence> read_sequences(Connection& connection, std::span<const Oid> tables) {
    std::vector<Sequence> sequences;
    for (const OwnSequence& own : list_sequences(connection, oid_array(tables))) {
        Sequence& sequence = sequences.emplace_back(own.name, own.increment > 0);
        if (own.is_readable) sequence.state = state_of(connection, own);
        for (const OwnSequence::Fed& fed : own.columns) sequence.columns.emplace_back(TableId{fed.table}, fed.column);
    }
    return sequences;
}

SequencesSet set_sequences(Connection& connection, std::span<const Sequence> at_source,
                           const std::map<Oid, TableId>& tables) {
    SequencesSet result;
    for (const OwnSequence& own : list_sequences(connection, oid_array(std::views::keys(tables)))) {
        const std::vector<const Sequence*> sources = counterparts(own, at_source, tables);
        if (sources.empty() && own.columns.empty()) continue;
        try {
            set_sequence(connection, own, sources, result);
        } catch (const Error& error) {
            if (error.kind() == ErrorKind::passing) throw;
            result.problems.push_back({fmt::format("sequence {} could not be set: {}", own.name, error.message()),
                                       "Give the role SELECT and UPDATE on it, and the sequence room for the value."});
        }
    }
    return result;
}

}  // namespace tailrace::postgres
