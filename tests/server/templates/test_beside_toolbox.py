"""Templates give the same text as Go's, which Toolbox shows by selecting a rendered string from SQLite."""

import pytest

from tests.support.definitions import parameter
from tests.support.reference import Reference
from toolbox_mcp.templates import Template

VALUES = {
    "s": 'a "b" <é>',
    "empty": "",
    "n": 42,
    "zero": 0,
    "f": 1000000.0,
    "small": 0.00001234,
    "price": 1234.5,
    "yes": True,
    "xs": ["a", "b", "c"],
    "none": [],
    "m": {"k": "v", "b": True, "in": {"z": "deep"}},
    "absent": None,
}
TYPES = {str: "string", int: "integer", float: "float", bool: "boolean", list: "array", dict: "map"}
TEMPLATES = [
    "{{.s}}|{{.n}}|{{.yes}}|{{.xs}}|{{.none}}|{{.m}}|{{.absent}}|{{.unknown}}|{{.unknown.x}}",
    "{{.f}} {{.small}} {{.price}} {{123456.0}} {{1234567.8}} {{0.0001}} {{-2.50}} {{1e21}} {{100.0}} {{0.0}}",
    "{{0x1F}} {{010}} {{1_000}} {{0b11}} {{+3}} {{'a'}} {{true}}",
    r'{{"t\tu\u00e9\x41\101\xc3\xa9\\"}} {{`raw\n`}} {{"{{"}} {{"}}"}}',
    "{{array .xs}}|{{array .none}}|{{.xs | array}}",
    "{{.m.in.z}} {{(.m).k}} {{$.m.k}} {{.m.nothing}}",
    "{{if .empty}}a{{else if .zero}}b{{else if .none}}c{{else if .absent}}d{{else}}e{{end}}{{if .m}}f{{end}}",
    "{{with .m}}{{.k}}{{$.n}}{{end}}{{with .empty}}a{{else with .n}}{{.}}{{end}}",
    "{{with $v := .n}}{{$v}}{{end}}",
    "{{range $i, $e := .xs}}{{if $i}}, {{end}}{{$i}}={{$e}}{{end}}",
    "{{range .xs}}[{{.}}]{{end}}{{range .none}}a{{else}}empty{{end}}{{range $e := .xs}}{{$e}}{{end}}",
    "{{range $k, $v := .m}}{{$k}}:{{$v}};{{end}}{{range 3}}{{.}}{{end}}{{range .absent}}a{{end}}",
    '{{range .xs}}{{if eq . "a"}}{{continue}}{{end}}{{.}}{{if eq . "b"}}{{break}}{{end}}{{end}}',
    "{{$v := 1}}{{if .yes}}{{$v := 2}}{{$v}}{{end}}{{$v}}{{range .xs}}{{$v = .}}{{end}}{{$v}}",
    "a  {{- .n -}} \n b {{- /* note */ -}} c {{-3}} {{ .n }} {{.n\n}}",
    '{{eq .n 1 42}} {{ne .s "x"}} {{lt .n 50}} {{le .f 1e6}} {{gt "b" "a"}} {{ge .zero 1}}',
    '{{eq .absent "a"}} {{index .s 0}}',
    '{{and .n .s}}|{{and .zero (index .xs 9)}}|{{or .empty "other"}}|{{or .absent .n}}|{{not .xs}}',
    '{{len .s}} {{len .xs}} {{len .m}} {{index .xs 1}} {{index .m "in" "z"}} {{index .m "no"}}',
    "{{slice .xs 1}} {{slice .xs 0 2}} {{slice .s 2 5}}",
    '{{print 1 2 "a" 3 .xs .absent}}|{{println "a" 1}}|{{html .s}}|{{urlquery .s "/?"}}',
    '{{printf "%s|%q|%v|%12s|%-12s|%.3s|%x" .s .s .s .s .s .s .s}}',
    '{{printf "%d|%5d|%-5d|%05d|%+d|%x|%X|%o|%b|%.4d|%05d|%%" .n .n .n .n .n .n .n .n .n .n -7}}',
    '{{printf "%f|%.2f|%9.1f|%e|%g|%v|%.3g|%08.2f" .price .price .price .price .f .f .price -1.5}}',
    '{{printf "%t %v %q %s %v" .yes .xs .xs .xs .m}} {{.n | printf "%s=%d" "n" | len}}',
]


@pytest.fixture(scope="module")
def toolbox(tmp_path_factory):
    declared = [parameter(name, TYPES.get(type(v), "string"), required=False) for name, v in VALUES.items()]
    common = {"kind": "tool", "type": "sqlite-sql", "source": "db", "description": "Renders."}
    tools = [
        common
        | {"name": f"t{place}", "statement": f"SELECT '={text}' AS text", "templateParameters": declared}
        for place, text in enumerate(TEMPLATES)
    ]
    source = {"kind": "source", "name": "db", "type": "sqlite", "database": ":memory:"}
    with Reference(tmp_path_factory.mktemp("toolbox"), [source, *tools]) as server:
        yield server


@pytest.mark.parametrize("place", range(len(TEMPLATES)))
def test_a_template_renders_as_it_does_in_toolbox(toolbox, place):
    assert toolbox.rows(f"t{place}", **VALUES) == [{"text": "=" + Template(TEMPLATES[place]).render(VALUES)}]
