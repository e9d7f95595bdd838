CREATE TABLE hotels (id INTEGER PRIMARY KEY, name TEXT, city TEXT, stars INTEGER, price REAL, booked INTEGER);
INSERT INTO hotels VALUES
  (1, 'Rhine Terrace', 'Basel', 4, 189.5, 0),
  (2, 'Old Town Inn', 'Basel', 3, 96, 0),
  (3, 'Lakeside Palace', 'Lucerne', 5, 420, 0),
  (4, 'Clock Tower Lodge', 'Bern', 3, 124.5, 0),
  (5, 'Limmat House', 'Zurich', 4, 235, 0),
  (6, 'Station Rooms', 'Zurich', 2, 82.5, 0);
