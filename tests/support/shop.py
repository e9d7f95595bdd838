"""A small rental shop with the table names of the Pagila sample database, for tests of row filters."""

# Customer 2 is the one whose rows the others try to reach: only theirs say victim, or 777.77.
ROWS = """
TRUNCATE store, film, category, customer, inventory, rental, payment, staff;
INSERT INTO store VALUES (1), (2);
INSERT INTO staff VALUES (1, 'staff-secret');
INSERT INTO category VALUES (1, 'Drama');
INSERT INTO film VALUES (1, 'Alpha'), (2, 'Beta');
INSERT INTO inventory VALUES (1, 1, 1), (2, 2, 2);
INSERT INTO customer SELECT n, 2 - n % 2, 'First', 'Last', CASE n WHEN 2 THEN 'victim' ELSE 'c' || n END
FROM generate_series(1, {customers}) n;
INSERT INTO rental SELECT n, 2 - n % 2, (n - 1) % {customers} + 1 FROM generate_series(1, {rentals}) n;
INSERT INTO payment SELECT rental_id, customer_id, rental_id,
  CASE customer_id WHEN 2 THEN 777.77 ELSE 1 + rental_id % 9 END, date '2022-01-01' + rental_id % 5 * 10
FROM rental;
REFRESH MATERIALIZED VIEW rental_by_category;
ANALYZE store, film, customer, inventory, rental, payment;
"""
TABLES = """
CREATE TABLE store (store_id int PRIMARY KEY);
CREATE TABLE staff (staff_id int PRIMARY KEY, password text);
CREATE TABLE category (category_id int PRIMARY KEY, name text);
CREATE TABLE film (film_id int PRIMARY KEY, title text);
CREATE TABLE inventory (
  inventory_id int PRIMARY KEY, film_id int REFERENCES film, store_id int REFERENCES store);
CREATE TABLE customer (
  customer_id int PRIMARY KEY, store_id int REFERENCES store ON UPDATE CASCADE ON DELETE CASCADE,
  first_name text, last_name text, email text UNIQUE);
CREATE TABLE rental (
  rental_id int PRIMARY KEY, inventory_id int REFERENCES inventory,
  customer_id int REFERENCES customer ON DELETE CASCADE, return_date date);
CREATE INDEX ON rental (customer_id);
CREATE TABLE payment (
  payment_id int, customer_id int, rental_id int REFERENCES rental ON DELETE CASCADE, amount numeric(5, 2),
  payment_date date
) PARTITION BY RANGE (payment_date);
CREATE TABLE payment_p2022_01 PARTITION OF payment FOR VALUES FROM ('2022-01-01') TO ('2022-02-01');
CREATE TABLE payment_p2022_02 PARTITION OF payment FOR VALUES FROM ('2022-02-01') TO ('2022-03-01');
CREATE INDEX ON payment (rental_id);
CREATE INDEX ON payment (customer_id);
CREATE VIEW customer_list AS SELECT customer_id, email FROM customer;
CREATE VIEW film_list AS SELECT title FROM film;
CREATE MATERIALIZED VIEW rental_by_category AS SELECT max(amount) AS most FROM payment;
"""


def shop(customers=4, rentals=20):
    return TABLES + ROWS.format(customers=customers, rentals=rentals)
