"""Decides what a statement may do. SQLite asks while it compiles, so no spelling gets around the answer."""

from dataclasses import dataclass

import apsw

_READS = {apsw.SQLITE_SELECT, apsw.SQLITE_FUNCTION, apsw.SQLITE_RECURSIVE}
_ROW_WRITES = {apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE}
_TRANSACTIONS = {apsw.SQLITE_TRANSACTION, apsw.SQLITE_SAVEPOINT}

# Opening a virtual table (json_each, an R*Tree) compiles writes to these, and never runs them.
# A write that does run still meets a file that was opened read-only.
_BOOKKEEPING_TABLES = ("sqlite_master", "_node", "_rowid", "_parent")

_NATIVE_CODE_FUNCTIONS = {"load_extension", "fts3_tokenizer"}
_PROCESS_PRAGMAS = {"hard_heap_limit", "soft_heap_limit", "temp_store_directory", "data_store_directory"}
_SIZE_PRAGMAS = {"max_page_count", "page_size"}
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
    """The SQL is a caller's or a Source object's, and so may reach no other file."""
    transient: bool
    """The file stands for a database in memory, and its size is limited."""
    refusal: str = ""
    """Why the latest statement was denied. SQLite's own message says only "not authorized"."""
    is_clean: bool = True
    """False once a statement may have left something on the connection, such as a setting."""
    queries: int = 0
    """It rises whenever a query is compiled."""

    def judge(
        self, action: int, first: str | None, second: str | None, _schema: object, _view: object
    ) -> int:
        if action == apsw.SQLITE_READ:  # It is asked for each mention of a column.
            if first and first.lower() == "sqlite_stmt":
                return self._deny("sqlite_stmt is not allowed, because it shows the SQL of other callers")
            return apsw.SQLITE_OK
        self.queries += action == apsw.SQLITE_SELECT
        if action == apsw.SQLITE_FUNCTION and second in _NATIVE_CODE_FUNCTIONS:
            return self._deny(f"{second}() is not allowed, because it runs native code")
        if action in _READS or (action == apsw.SQLITE_PRAGMA and pragma_reads(first, second)):
            return apsw.SQLITE_OK
        if self.read_only:
            if action in _ROW_WRITES and (first or "").endswith(_BOOKKEEPING_TABLES):
                return apsw.SQLITE_OK
            return self._deny("the source is read-only: it runs only SELECT, EXPLAIN and PRAGMAs that read")
        if action == apsw.SQLITE_PRAGMA and (first or "").lower() in _PROCESS_PRAGMAS:
            return self._deny(f"PRAGMA {first} is not allowed, because it affects every source")
        if action == apsw.SQLITE_PRAGMA and self.transient and (first or "").lower() in _SIZE_PRAGMAS:
            return self._deny(f"PRAGMA {first} is not allowed, because a database in memory has a size limit")
        # A plain VACUUM attaches the nameless temporary database.
        if action == apsw.SQLITE_ATTACH and self.confined and first not in ("", ":memory:"):
            return self._deny("ATTACH and VACUUM INTO are not allowed, because they reach other files")
        self.is_clean &= action in _ROW_WRITES or action in _TRANSACTIONS
        return apsw.SQLITE_OK

    def _deny(self, reason: str) -> int:
        self.refusal = reason
        return apsw.SQLITE_DENY


def pragma_reads(name: str | None, value: str | None) -> bool:
    name = (name or "").lower()
    return name in _INSPECTING_PRAGMAS or (value is None and name in _PRAGMAS_THAT_READ_WITHOUT_A_VALUE)
