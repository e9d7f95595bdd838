"""A lending library on each native SQL engine. `limited-postgres` and `limited-mysql` see part of it."""

from tests.support.engines import sources_with_items

COMMON = """
CREATE TABLE author (id int PRIMARY KEY, pen_name varchar(40) NOT NULL, salary int, UNIQUE (pen_name));
CREATE TABLE book (id int PRIMARY KEY, title varchar(80), mood {mood});
CREATE TABLE credit (a int, b int, PRIMARY KEY (b, a),
    FOREIGN KEY (a) REFERENCES author (id), FOREIGN KEY (b) REFERENCES book (id));
CREATE TABLE vault (id int PRIMARY KEY, combination int);
CREATE TABLE shelf (id int, locked_in int, FOREIGN KEY (locked_in) REFERENCES vault (id));
CREATE TABLE 顧客注文 (金額 int, {odd} int);
CREATE TABLE tree_node (id int);
CREATE INDEX by_title ON book (title, id);
CREATE VIEW titles AS SELECT title FROM book;
INSERT INTO book (id) VALUES (1), (2), (3);
"""
COMMENTS = """
COMMENT ON TABLE shelf IS 'Where volumes
are kept'; COMMENT ON COLUMN book.title IS 'As on the spine';
"""
ENUM = "enum('glad', 'it''s sad')"
SCRIPTS = {
    "postgres": f"CREATE TYPE mood AS {ENUM};"
    + COMMON.format(mood="mood", odd='"Unit price"')
    + COMMENTS
    + """
    CREATE TABLE loan (book_id int, day int) PARTITION BY RANGE (day);
    CREATE TABLE loan_early PARTITION OF loan FOR VALUES FROM (0) TO (10);
    CREATE TABLE loan_late PARTITION OF loan FOR VALUES FROM (10) TO (20);
    ALTER TABLE loan_early ADD FOREIGN KEY (book_id) REFERENCES book;
    ALTER TABLE loan_late ADD FOREIGN KEY (book_id) REFERENCES book;
    CREATE INDEX ON author ((salary + 1));
    INSERT INTO loan VALUES (1, 1), (1, 11); ANALYZE; CREATE SEQUENCE tickets;
    CREATE ROLE librarian LOGIN PASSWORD 'shush-now';
    GRANT SELECT ON book, shelf, loan_late TO librarian; GRANT SELECT (id, pen_name) ON author TO librarian;
    GRANT INSERT ON vault TO librarian;
    """,
    "mysql": COMMON.format(mood=ENUM, odd="`Unit price`")
    + """
    ALTER TABLE shelf COMMENT 'Where volumes\nare kept';
    ALTER TABLE book MODIFY title varchar(80) COMMENT 'As on the spine'; ANALYZE TABLE book;
    CREATE USER librarian IDENTIFIED BY 'shush-now';
    GRANT SELECT ON book TO librarian; GRANT SELECT ON shelf TO librarian;
    GRANT SELECT (id, pen_name), UPDATE (salary) ON author TO librarian; GRANT INSERT ON vault TO librarian
    """,
    "sqlite": COMMON.format(mood="text", odd='"Unit price"').replace("book (id))", "BOOK)")
    + "CREATE TABLE gone (a); CREATE VIEW broken AS SELECT a FROM gone; DROP TABLE gone;",
    "duckdb": COMMON.format(mood=ENUM, odd='"Unit price"').replace("CREATE INDEX", f"{COMMENTS} CREATE INDEX")
    + "CREATE SEQUENCE tickets;",
}


def library_sources(postgres, mysql, folder):
    login = f"librarian_{folder.name}"
    scripts = {engine: script.replace("librarian", login) for engine, script in SCRIPTS.items()}
    sources = sources_with_items(postgres, mysql, folder, **scripts)
    # The test servers have no TLS, without which MySQL 8 asks a new login for the password itself.
    limited = {"user": login, "password": "shush-now", "tls": {"mode": "disable"}}
    return [*sources, *(each | limited | {"name": f"limited-{each['name']}"} for each in sources[:2])]
