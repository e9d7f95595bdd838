sources:
  db: {type: sqlite, database: ":memory:"}
tools:
  search_hotels: &search
    type: sqlite-sql
    source: db
    description: Finds hotels by city.
    parameters:
      - {name: city, type: string, description: The city., allowedValues: [Basel, Bern]}
      - {name: stars, type: integer, description: The fewest stars., default: 1, minValue: 1}
    statement: >
      WITH hotels(name, city, stars) AS (VALUES ('Rhein', 'Basel', 4), ('Münster', 'Basel', 2), ('Bär', 'Bern', 3))
      SELECT name FROM hotels WHERE city = ? AND stars >= ?
  first_hotel: {<<: *search, limits: {maxRows: 1}, structuredContent: true}
  book_hotel: {<<: *search, confirm: {message: "Book in {{.city}}?"}}
  my_account:
    type: sqlite-sql
    source: db
    description: Shows the customer's account.
    parameters: [{name: customer, type: string, description: Set by the application., secure: true}]
    statement: SELECT ? AS customer
prompts:
  plan: {description: Plans a trip., messages: [{content: Plan a trip.}]}
resources:
  guide: {type: text, text: Book early.}
toolsets:
  travel: [search_hotels]
