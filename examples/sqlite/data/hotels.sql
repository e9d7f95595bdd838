-- The source of hotels.db: sqlite3 hotels.db < hotels.sql
CREATE TABLE hotels (
    id    INTEGER PRIMARY KEY,
    name  TEXT    NOT NULL,
    city  TEXT    NOT NULL,
    stars INTEGER NOT NULL,
    price INTEGER NOT NULL
);

INSERT INTO hotels (name, city, stars, price) VALUES
    ('Harbour Lights',   'Lisbon',    4, 140),
    ('Seven Hills Inn',  'Lisbon',    3,  85),
    ('Tram Stop Rooms',  'Lisbon',    2,  52),
    ('Old Harbour Loft', 'Tallinn',   3,  74),
    ('Amber Gate',       'Tallinn',   5, 210),
    ('Dragon Bridge',    'Ljubljana', 4, 118);
