#include <cstdint>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "target.h"

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names.

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    const char* corpus = std::getenv("TAILRACE_FUZZ_CORPUS");
    for (int number = 0; const std::string& seed : tailrace::fuzz::seeds()) {
        // Uncaught, so that a seed which a change of format has spoilt does not pass unnoticed.
        tailrace::fuzz::examine(seed);
        const std::string name = "seed-" + std::to_string(number++);
        if (corpus != nullptr) tailrace::replace_file(std::filesystem::path{corpus} / name, seed);
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) {
    try {
        tailrace::fuzz::examine({reinterpret_cast<const char*>(bytes), size});
    } catch (const tailrace::Error& error) {
        if (error.kind() == tailrace::ErrorKind::bug) throw;
    }
    return 0;
}

// NOLINTEND(readability-identifier-naming)
