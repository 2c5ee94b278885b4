#include "native/capsules.h"

#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include "change/arrow_support.h"

namespace tailrace::python {
namespace {

namespace nb = nanobind;

template <typename Struct>
Struct* contents(nb::handle capsule, const char* name) {
    void* const pointer = PyCapsule_GetPointer(capsule.ptr(), name);
    if (pointer == nullptr) throw nb::python_error{};
    return static_cast<Struct*>(pointer);
}

// `fill` exports into the struct.
template <typename Struct, typename Fill>
nb::capsule make_capsule(const char* name, Fill fill) {
    auto owned = std::make_unique<Struct>();
    must(fill(owned.get()));
    return {owned.release(), name, [](void* pointer) noexcept {
                const std::unique_ptr<Struct> exported{static_cast<Struct*>(pointer)};
                if (exported->release != nullptr) exported->release(exported.get());
            }};
}

nb::capsule schema_capsule(const arrow::Schema& schema) {
    return make_capsule<ArrowSchema>("arrow_schema",
                                     [&](ArrowSchema* out) { return arrow::ExportSchema(schema, out); });
}

template <typename T>
T imported(arrow::Result<T> result, std::string_view what) {
    if (result.ok() || result.status().IsOutOfMemory()) return must(std::move(result));
    const std::string& cause = result.status().message();
    if (cause.contains("Recursion level")) {
        throw Error{ErrorKind::usage, fmt::format("a column is nested more than {} deep", max_nesting),
                    "Flatten it, or store it as JSON text."};
    }
    throw Error{ErrorKind::usage, fmt::format("cannot read the {}: {}", what, cause),
                "Give each column one of Arrow's standard types, and check what makes the rows. Nothing was changed."};
}

class ImportedStream final : public RowStream {
public:
    explicit ImportedStream(std::shared_ptr<arrow::RecordBatchReader> reader) : reader_(std::move(reader)) {}

    [[nodiscard]] RowSchema schema() const override { return reader_->schema(); }
    Rows next() override { return imported(reader_->Next(), "batch"); }

private:
    std::shared_ptr<arrow::RecordBatchReader> reader_;
};

}  // namespace

RowSchema import_schema(nb::handle capsule) {
    return imported(arrow::ImportSchema(contents<ArrowSchema>(capsule, "arrow_schema")), "schema");
}

std::unique_ptr<RowStream> import_stream(nb::handle capsule) {
    auto* const stream = contents<ArrowArrayStream>(capsule, "arrow_array_stream");
    return std::make_unique<ImportedStream>(imported(arrow::ImportRecordBatchReader(stream), "batch"));
}

void bind_batches(nb::module_& module) {
    using namespace nb::literals;
    nb::class_<CollectedRows>(module, "Batches")
        .def("__arrow_c_schema__", [](const CollectedRows& rows) { return schema_capsule(*rows.schema); })
        .def(
            "__arrow_c_stream__",
            [](const CollectedRows& rows, nb::handle /*requested_schema*/) {
                return make_capsule<ArrowArrayStream>("arrow_array_stream", [&](ArrowArrayStream* out) {
                    return arrow::ExportRecordBatchReader(
                        must(arrow::RecordBatchReader::Make(rows.batches, rows.schema)), out);
                });
            },
            "requested_schema"_a = nb::none());
    nb::class_<Batch>(module, "Batch")
        .def(
            "__arrow_c_array__",
            [](const Batch& batch, nb::handle /*requested_schema*/) {
                const auto fill = [&](ArrowArray* out) { return arrow::ExportRecordBatch(*batch.rows, out); };
                return nb::make_tuple(schema_capsule(*batch.rows->schema()),
                                      make_capsule<ArrowArray>("arrow_array", fill));
            },
            "requested_schema"_a = nb::none());
}

}  // namespace tailrace::python
