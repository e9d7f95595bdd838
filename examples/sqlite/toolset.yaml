# Needs no cluster and no database server: toolbox-operator preview -f examples/sqlite
# In a cluster, the Toolbox needs a data volume named `data` that holds hotels.db.
apiVersion: toolbox-operator.dev/v1alpha1
kind: Source
metadata:
  name: hotels
spec:
  type: sqlite
  database: data/hotels.db
  readOnly: true
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata:
  name: search-hotels
spec:
  name: search_hotels
  type: sqlite-sql
  source: hotels
  description: Find hotels by name.
  parameters:
    - {name: name, type: string, description: Part of the hotel's name.}
  statement: SELECT name, city, stars, price FROM hotels WHERE name LIKE '%' || ? || '%' ORDER BY name
  tests:
    - name: finds a word anywhere in the name
      arguments: {name: harbour}
      expect: {rowCount: 2, contains: [{name: Old Harbour Loft, city: Tallinn}]}
    - name: needs a name
      expect: {error: is required}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Tool
metadata:
  name: prices-by-city
spec:
  name: prices_by_city
  type: sqlite-sql
  source: hotels
  description: The average price of a night in each city, in euros.
  statement: SELECT city, round(avg(price)) AS price FROM hotels GROUP BY city ORDER BY price
  ui: {resource: "builtin:table"}
  tests:
    - name: averages a city's prices
      expect: {contains: [{city: Lisbon, price: 92}]}
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolset
metadata:
  name: travel
spec:
  description: Hotels and their prices.
  tools: [search-hotels, prices-by-city]
---
apiVersion: toolbox-operator.dev/v1alpha1
kind: Toolset
metadata:
  name: explore
spec:
  description: Search the hotels database's schema, and run read-only SQL on it.
  prebuilt: {source: hotels, toolset: explore}
