# Every feature of a parameter, in the nested form. Each tool gives back what it was bound.
sources:
  lite: {kind: sqlite, database: ":memory:"}
authServices:
  corp: {kind: generic, audience: toolbox, authorizationServer: "${ISSUER}"}
  partner: {kind: generic, audience: partner, authorizationServer: "${ISSUER}"}
tools:
  string:
    kind: sqlite-sql
    source: lite
    description: Says «${GREETING:grüezi}», $HOME and ${EMPTY:unused}.
    statement: SELECT ? AS v
    parameters: [{name: v, type: string, description: A value.}]
  integer: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: integer, description: A value.}]}
  float: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: float, description: A value.}]}
  boolean: {type: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: boolean, description: A value.}]}
  defaulted: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS s, ? AS n, ? AS b",
    parameters: [{name: s, type: string, description: A value., default: ""},
      {name: n, type: integer, description: A value., default: 0},
      {name: b, type: boolean, description: A value., default: false}]}
  spelt: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS a, ? AS b, ? AS c, ? AS d",
    parameters: [{name: a, type: float, description: A value., default: .5},
      {name: b, type: integer, description: A value., default: 1_000},
      {name: c, type: integer, description: A value., default: 0x10},
      {name: d, type: string, description: A value., default: ${UNSET:"x y"}, allowedValues: ${UNSET:[x y, z]}}]}
  optional: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: A value., required: false}]}
  null_default: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: A value., default: null}]}
  allowed: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: A value., allowedValues: [red, blue]}]}
  allowed_pattern: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: A value., allowedValues: ["^[a-z]+$"]}]}
  allowed_integer: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: integer, description: A value., allowedValues: [1, 2]}]}
  refused_default: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: A value., default: "", allowedValues: [red]}]}
  excluded: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: A value., excludedValues: [admin, "^pg_"]}]}
  bounded: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS n, ? AS f",
    parameters: [{name: n, type: integer, description: A value., minValue: 1, maxValue: 5, default: 3},
      {name: f, type: float, description: A value., minValue: -0.5, maxValue: 2.5, default: 1.5}]}
  escaped: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? || ? || ? || ? AS v",
    parameters: [{name: a, type: string, description: A value., escape: single-quotes},
      {name: b, type: string, description: A value., escape: double-quotes},
      {name: c, type: string, description: A value., escape: backticks},
      {name: d, type: string, description: A value., escape: square-brackets}]}
  copied: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v, ? AS copy",
    parameters: [{name: v, type: string, description: A value.},
      {name: copy, type: string, description: A copy., valueFromParam: v}]}
  secure: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v, ? AS tenant",
    parameters: [{name: v, type: string, description: A value.},
      {name: tenant, type: string, description: The tenant., secure: true}]}
  claimed: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v",
    parameters: [{name: v, type: string, description: Who.,
      authServices: [{name: corp, field: email}, {name: partner, field: sub}]}]}
  claim_copied: {kind: sqlite-sql, source: lite, description: Echo., statement: "SELECT ? AS v, ? AS copy",
    parameters: [{name: v, type: string, description: Who., authServices: [{name: corp, field: sub}]},
      {name: copy, type: string, description: A copy., valueFromParam: v}]}
  guarded: {kind: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS v, authRequired: [corp]}
  twice_guarded: {kind: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS v,
    authRequired: [corp, partner]}
  misguarded: {kind: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS v, authRequired: [nobody]}
  scoped: {kind: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS v, scopesRequired: [write]}
  annotated: {kind: sqlite-sql, source: lite, description: One., statement: SELECT 1 AS v,
    annotations: {idempotentHint: true, openWorldHint: false}}
  columns:
    kind: sqlite-sql
    source: lite
    description: Picks columns.
    statement: SELECT {{array .names}} FROM (SELECT 1 AS a, 2 AS b) {{- if .filter}} WHERE a = 0{{end}}
    templateParameters:
      - name: names
        type: array
        description: The columns.
        items: {name: name, type: string, description: A column., escape: double-quotes}
      - {name: filter, type: boolean, description: Whether to filter., default: false}
  printed:
    kind: sqlite-sql
    source: lite
    description: Prints values.
    statement: SELECT 'is {{.f}} {{.m}} {{range $i, $n := .ns}}{{$i}}:{{$n}} {{end}}{{.s}}' AS v
    templateParameters:
      - {name: f, type: float, description: A value., default: 1000000.0}
      - {name: m, type: map, description: A value., valueType: float, required: false}
      - {name: ns, type: array, description: A value., default: [x], items: {name: n, type: string, description: N.}}
      - {name: s, type: string, description: A value., required: false}
toolsets:
  numbers: [integer, float, bounded]
  private: [secure, claimed, guarded]
