sources:
  hotels: {kind: sqlite, database: hotels.db, readOnly: true}
  bookings: {kind: sqlite, database: hotels.db}
tools:
  search_hotels:
    kind: sqlite-sql
    source: hotels
    description: Find hotels by price, in one city or in all of them.
    parameters:
      - {name: max_price, type: float, description: The highest price for one night.}
      - {name: city, type: string, description: A city's name., required: false}
    statement: SELECT name, city, stars, price FROM hotels WHERE price <= ?1 AND city = coalesce(?2, city)
    ui: {resource: "builtin:table"}
  list_cities:
    kind: sqlite-sql
    source: hotels
    description: List the cities that have hotels.
    statement: SELECT DISTINCT city FROM hotels ORDER BY city
  book_hotel:
    kind: sqlite-sql
    source: bookings
    description: Book a room, once a person has agreed.
    parameters: [{name: id, type: integer, description: The hotel's id.}]
    statement: UPDATE hotels SET booked = booked + 1 WHERE id = ? RETURNING name, booked
    confirm: {message: "Book hotel {{.id}}?"}
  execute_sql:
    kind: sqlite-execute-sql
    source: hotels
    description: Run one read-only SQL statement.
    limits: {maxRows: 300}
    ui: {resource: "builtin:table"}
prompts:
  plan_trip:
    description: Plan a weekend in one city.
    arguments: [{name: city, description: Where to go.}]
    messages: [{content: "Plan a weekend in {{.city}}."}]
resources:
  booking_rules: {kind: text, description: When a booking can be cancelled., text: Free until noon.}
groups:
  travel:
    description: Find and book hotels.
    tools: [search_hotels, list_cities, book_hotel]
    prompts: [plan_trip]
    resources: [booking_rules]
