#include "change/mark.h"

#include "base/encoding.h"

namespace tailrace {

void encode_mark(const Mark& mark, Encoder& out) {
    out.number(mark.index());
    std::visit(Overloaded{
                   [&](const mark::SourceBound& bound) { out.string(bound.identity); },
                   [&](const mark::TableDefined& defined) {
                       out.string(encode_schema(*defined.schema));
                       out.number(defined.added_columns);
                       out.string(defined.note);
                   },
                   [&](const mark::TableStale& stale) {
                       out.number(stale.table);
                       out.string(stale.reason);
                   },
                   [&](const mark::TableRemoved& removed) { out.number(removed.table); },
                   [&](const mark::SnapshotBegun& begun) {
                       out.number(begun.snapshot);
                       out.number(begun.tables.size());
                       for (const TableId table : begun.tables) out.number(table);
                       out.string(begun.audience);
                   },
                   [&](const mark::CopyBegun& begun) {
                       out.number(begun.snapshot);
                       out.string(encode_schema(*begun.schema));
                   },
                   [&](const mark::CopyFinished& finished) {
                       out.number(finished.snapshot);
                       out.string(encode_schema(*finished.schema));
                       out.number(finished.rows);
                   },
                   [&](const mark::SnapshotEnded& ended) {
                       out.number(ended.snapshot);
                       out.number(ended.abandoned);
                   },
                   [&](const mark::Message& message) {
                       out.string(message.prefix);
                       out.string(message.content);
                       out.number(message.transactional);
                   },
               },
               mark);
}

Mark decode_mark(Decoder& in) {
    switch (in.number()) {
        case 0: return mark::SourceBound{in.string()};
        case 1: {
            SchemaPtr schema = decode_schema(in.view());
            const auto added = in.choice(static_cast<std::uint32_t>(schema->columns.size()));
            return mark::TableDefined{std::move(schema), added, in.string()};
        }
        case 2: return mark::TableStale{in.number<TableId>(), in.string()};
        case 3: return mark::TableRemoved{in.number<TableId>()};
        case 4: {
            mark::SnapshotBegun begun{.snapshot = in.number<SnapshotId>()};
            for (auto left = in.count(); left > 0; --left) begun.tables.push_back(in.number<TableId>());
            begun.audience = in.string();
            return begun;
        }
        case 5: return mark::CopyBegun{in.number<SnapshotId>(), decode_schema(in.view())};
        case 6: return mark::CopyFinished{in.number<SnapshotId>(), decode_schema(in.view()), in.number()};
        case 7: return mark::SnapshotEnded{in.number<SnapshotId>(), in.choice(true)};
        case 8: return mark::Message{in.string(), in.string(), in.choice(true)};
        default: Decoder::malformed();
    }
}

}  // namespace tailrace
