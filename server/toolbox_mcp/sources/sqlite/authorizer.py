"""Decides what a statement may do. SQLite asks while it compiles, so no spelling gets around the answer."""

import sqlite3
from dataclasses import dataclass

_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_ROW_WRITES = {sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE}

# Opening a virtual table (json_each, an R*Tree) compiles writes to these, and never runs them.
# A write that does run still meets a file that was opened read-only.
_BOOKKEEPING_TABLES = ("sqlite_master", "_node", "_rowid", "_parent")

_NATIVE_CODE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_PROCESS_PRAGMAS = {"hard_heap_limit", "soft_heap_limit", "temp_store_directory", "data_store_directory"}
_INSPECTING_PRAGMAS = {
    *("collation_list", "compile_options", "database_list", "function_list", "module_list", "pragma_list"),
    *("foreign_key_check", "foreign_key_list", "integrity_check", "quick_check"),
    *("index_info", "index_list", "index_xinfo", "table_info", "table_list", "table_xinfo"),
}
_PRAGMAS_THAT_READ_WITHOUT_A_VALUE = {
    *("application_id", "auto_vacuum", "busy_timeout", "cache_size", "data_version", "encoding"),
    *("foreign_keys", "freelist_count", "journal_mode", "max_page_count", "page_count", "page_size"),
    *("query_only", "schema_version", "synchronous", "user_version"),
}


@dataclass(slots=True)
class Authorizer:
    """The callback for one connection."""

    read_only: bool
    confined: bool
    refusal: str = ""
    """Why the latest statement was denied. SQLite's own message says only "not authorized"."""
    only_read: bool = True
    """False once a statement may have left something on the connection."""

    def __call__(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        if action == sqlite3.SQLITE_FUNCTION and second in _NATIVE_CODE_FUNCTIONS:
            return self._deny(f"{second}() is not allowed, because it runs native code")
        if action == sqlite3.SQLITE_READ and (first or "").lower() == "sqlite_stmt":
            return self._deny("sqlite_stmt is not allowed, because it shows the SQL of other callers")
        if action in _READS or (action == sqlite3.SQLITE_PRAGMA and _pragma_reads(first, second)):
            return sqlite3.SQLITE_OK
        if self.read_only:
            if action in _ROW_WRITES and (first or "").endswith(_BOOKKEEPING_TABLES):
                return sqlite3.SQLITE_OK
            return self._deny("the source is read-only: it runs only SELECT, EXPLAIN and PRAGMAs that read")
        if action == sqlite3.SQLITE_PRAGMA and (first or "").lower() in _PROCESS_PRAGMAS:
            return self._deny(f"PRAGMA {first} is not allowed, because it affects every source")
        # A plain VACUUM attaches the nameless temporary database.
        if action == sqlite3.SQLITE_ATTACH and self.confined and first != "":
            return self._deny("ATTACH and VACUUM INTO are not allowed, because they reach other files")
        self.only_read = False
        return sqlite3.SQLITE_OK

    def _deny(self, reason: str) -> int:
        self.refusal = reason
        return sqlite3.SQLITE_DENY


def _pragma_reads(name: str | None, value: str | None) -> bool:
    name = (name or "").lower()
    return name in _INSPECTING_PRAGMAS or (value is None and name in _PRAGMAS_THAT_READ_WITHOUT_A_VALUE)
