CREATE DATABASE hotels;
\connect hotels

CREATE TABLE hotels (
    id    integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name  text    NOT NULL,
    city  text    NOT NULL,
    stars integer NOT NULL,
    price integer NOT NULL
);

INSERT INTO hotels (name, city, stars, price) VALUES
    ('Harbour Lights',   'Lisbon',    4, 140),
    ('Seven Hills Inn',  'Lisbon',    3,  85),
    ('Tram Stop Rooms',  'Lisbon',    2,  52),
    ('Old Harbour Loft', 'Tallinn',   3,  74),
    ('Amber Gate',       'Tallinn',   5, 210),
    ('Dragon Bridge',    'Ljubljana', 4, 118);

CREATE ROLE agent LOGIN PASSWORD 'sample-password';
GRANT SELECT ON hotels TO agent;
