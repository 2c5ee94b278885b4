tailrace_library(formats PUBLIC tailrace_change
    PRIVATE Parquet::parquet_shared simdjson::simdjson tailrace::iconv tailrace::utf8proc)
