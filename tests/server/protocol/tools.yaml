# The catalog of the protocol tests. The type `scripted` is the conformance suite's plugin.
sources:
  db: {type: sqlite, database: ":memory:"}
tools:
  count: &count
    type: sqlite-sql
    source: db
    description: Counts.
    parameters: [{name: to, type: integer, description: The last number.}]
    statement: >
      WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
      SELECT n FROM numbers WHERE n <= ?1
  count_two: {<<: *count, limits: {maxRows: 2}, structuredContent: true}
  count_charted: {<<: *count, ui: {resource: chart}}
  echo: &echo
    type: sqlite-sql
    source: db
    description: Repeats a text.
    parameters: [{name: text, type: string, description: Any text.}]
    statement: SELECT '>' || ? AS text
  echo_confirmed: {<<: *echo, confirm: {message: "Repeat {{.text}}?"}}
  echo_confirmed_too: {<<: *echo, confirm: {message: "Repeat {{.text}}?"}}
  echo_secure:
    <<: *echo
    parameters: [{name: text, type: string, description: Any text., secure: true}]
  echo_number:
    type: scripted
    description: Repeats a number.
    parameters: [{name: number, type: integer, description: Any number., header: Number}]
    content: [{type: text, text: $number}]
  chatty: {type: scripted, description: Reports., progress: [1, 2], logs: [hello], content: [{type: text, text: done}]}
  sound: {type: scripted, description: Plays., content: [{type: audio, mimeType: audio/wav, data: AA==}]}
  worded: {type: scripted, description: Words., structuredContent: true, content: [{type: text, text: a}]}
  pause: {type: wait, description: Waits., timeout: 60s}
prompts:
  greet:
    description: Greets.
    arguments: [{name: language, description: Which one., allowedValues: [Danish, Dutch, Greek]}]
    messages: [{content: "Say hello in {{.language}}."}]
resources:
  guide: {type: text, text: Read me.}
  chart: {type: text, ui: true, text: <p>A chart.</p>, permissions: [camera], prefersBorder: false}
groups:
  small: {description: Two tools., tools: [echo, count], ttlMs: 5}
