#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "control/topic_store.h"

// Arrow's PyCapsule interface. No value is copied in either direction.
namespace tailrace::python {

RowSchema import_schema(nanobind::handle capsule);
// The stream may be read without the GIL.
std::unique_ptr<RowStream> import_stream(nanobind::handle capsule);

// CollectedRows is tailrace._native.Batches, and this is Batch.
struct Batch {
    Rows rows;
};

void bind_batches(nanobind::module_& module);

}  // namespace tailrace::python
