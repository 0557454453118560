package lang_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txco/txco/route/lang"
)

// lint lints the stack t, whose scopes 100, 200 and so on have one file each.
func lint(texts ...string) []lang.Diagnostic {
	source := lang.Source{Name: "t"}
	for i, text := range texts {
		source.Files = append(source.Files, lang.File{Path: fmt.Sprintf("%d00/a.txcl", i+1), Text: []byte(text)})
	}
	found, _ := lang.Lint([]lang.Source{source}, nil)
	return found
}

func TestDiagnostics(t *testing.T) {
	for text, want := range map[string]string{
		`EMITT .a = 1`:                 `1:1: expected WHEN, SET, SELECT, WITH, PRIORITY, EXEC or EMIT, found EMITT; did you mean EMIT?`,
		"# é\r\n\tEMIT .é = 1":         `2:7: a letter or _ must follow ".", as in .name`,
		`EMIT .a = "é" .b = &jsn("1")`: `1:20: unknown function &jsn; did you mean &json?`,
		`EXEC "txco://cpy"`:            `1:6: unknown op txco://cpy; did you mean txco://copy?`,
		`EXEC "txco://route"`:          `1:6: txco://route exists only in the stack _sys/boot`,
		`EXEC "ftp://a"`:               `1:6: unknown scheme "ftp"`,
		`EXEC "300"`:                   `1:6: EXEC takes an op`,
		`WHEN .a =~ /(/`:               `1:12: bad regex: missing closing )`,
		`EMIT .a = &match("", "(")`:    `1:23: bad regex`,
		"WHEN .a =~ /" + strings.Repeat("[a-z]{1000}", 300) + "/": `1:12: this stack's regexes are too large together`,
		`EMIT @tcp.res.write = "hello"`:                           `1:23: warning: @tcp.res.write takes base64`,
		`EMIT .i = &add(.i, 1), @goto = 1`:                        `1:32: warning: this jump makes a loop with no way out`,
		`WHEN @client.text == "x" EXEC "t/0"`:                     `1:31: warning: this jump makes a loop with no way out`,
		`WITH key = 1, into = "@src" EXEC "txco://kv/get"`:        `1:22: warning: @src is read-only`,
		`WITH redact = .pin`:                                      `1:15: warning: this gives redact the value at that path`,
		`EMIT .a = 0x1g`:                                          `1:11: malformed number 0x1g`,
		`EMIT .a = f"a{&jsn(1)}"`:                                 `1:15: unknown function &jsn`,
		"EMIT .a = &unpack(\"a:u8\\n\n b:u9\", .b)":               `2:4: "u9" is no type`,
		`EMIT .a = &unpack(.l, .b)`:                               `1:19: &unpack: argument 1 must be a layout`,
		`EMIT .a = &pack("u8 u8", 1)`:                             `1:11: &pack takes one value for each field: this layout needs 2, and has 1`,
		`EMIT .a = &checksum("crc16/x52", .b)`:                    `1:22: there is no checksum "crc16/x52"; use crc16/arc, `,
		`EMIT .a = "n=" + .n`:                                     `1:11: warning: + adds numbers`,
		"RULE a\nRULE a":                                          `2:6: scope 100 already has a rule named a`,
		`SCOPE 1 RULE a`:                                          ` a file that begins with SCOPE lies directly`,
		`EMIT .a = 1.2.3`:                                         `1:11: malformed number 1.2.3`,
		`EMIT .a = 1e999`:                                         `1:11: the number 1e999 is too large`,
		"WHEN * WHEN *":                                           `1:8: a second WHEN`,
		"WITH default = 1":                                        `1:6: expected an option's name, found DEFAULT`,
		"EMIT .a =\n\n":                                           `1:10: expected a value, but the file ends`,
		`WHEN ` + strings.Repeat("(", 100000):                     `1:518: nested deeper than 512`,
		`EMIT .a = &len(1, 2)`:                                    `1:11: warning: &len: takes 1 argument, not 2`,
		`EMIT .a = &substr(.s, "1", 2)`:                           `1:23: warning: &substr: argument 2 must be a whole number, not a string`,
		`EMIT @tcp.res.write = "", @hlat = 1`:                     `1:27: warning: @hlat is read-only, so this write is dropped; did you mean @halt?`,
		`WHEN @client.jsn.op == 1`:                                `1:6: warning: nothing sets @client.jsn; did you mean @client.json?`,
		`WITH to = "a" EXEC "txco://copy"`:                        `1:20: warning: this op always fails: it needs WITH from`,
		`WITH timeot = 1 EXEC "txco://noop"`:                      `1:6: warning: this op ignores the option timeot; did you mean timeout?`,
		"EMIT .a = \"\x1b[2J\" oops":                              "1:18: expected WHEN, SET, SELECT, WITH, PRIORITY, EXEC or EMIT, found oops\n    EMIT .a = \"\ufffd[2J\" oops\n                     ^",
		strings.Repeat(" ", 1<<20) + "# excess":                   ` a file of rules may be 1048576 bytes`,
	} {
		found := lint(text)
		if len(found) != 1 || !strings.HasPrefix(found[0].Render("f"), "f:"+want) {
			t.Errorf("%.60q gave %+v\nwant %s", text, found, want)
		}
	}
}

func TestLoopsWithAWayOutGetNoWarning(t *testing.T) {
	for _, rules := range [][]string{
		{`EMIT .i = &add(.i, 1)`, `WHEN .i < 4 EMIT @goto = 100`},
		{`WHEN .i > 3 EMIT @halt = true`, `EMIT @goto = 100`},
		{`WHEN .i > 3 EMIT @goto = 300`, `EMIT @goto = 100`},
		{`WHEN @ttl > 490 EMIT @goto = 100`},
		{`WHEN ._kv < 9 WITH key = "k" EXEC "txco://kv/incr" EMIT @goto = 100`},
		{`RULE again EMIT @goto = 100 RULE done WHEN .done == true PRIORITY 1`},
	} {
		if found := lint(rules...); len(found) > 0 {
			t.Errorf("%v: %+v", rules, found)
		}
	}
}

func TestBadNames(t *testing.T) {
	rule := func(stack, path string) lang.Source {
		return lang.Source{Name: stack, Files: []lang.File{{Path: path}}}
	}
	for _, source := range []lang.Source{
		rule("", "1/a.txcl"), rule("a b", "1/a.txcl"), rule("a/100", "1/a.txcl"), rule("_sys/x", "1/a.txcl"), rule(strings.Repeat("a", 129), "1/a.txcl"),
		rule("t", "a.txcl"), rule("t", "1/a.b.txcl"), rule("t", "1/../2/a.txcl"), rule("t", "99999999999/a.txcl"), rule("t", "1/"+strings.Repeat("a", 65)+".txcl"),
	} {
		if found, _ := lang.Lint([]lang.Source{source}, nil); len(found) != 1 || found[0].Warning {
			t.Errorf("%+v gave %+v", source, found)
		}
	}
}

func TestAKeyThatAnotherStackHandsOnIsWritten(t *testing.T) {
	stack := func(name, rules string) lang.Source {
		return lang.Source{Name: name, Files: []lang.File{{Path: "a.txcl", Text: []byte(rules)}}}
	}
	reader := stack("shop", `SCOPE 5 RULE a EMIT ._users = 1 SCOPE 6 RULE b WHEN exists ._user`)
	for _, c := range []struct {
		other    lang.Source
		warnings int
	}{
		{stack("shop/_tcp", `SCOPE 1 RULE a EMIT ._user = 1, @goto = "shop/5"`), 0},
		{stack("shop/eu", `SCOPE 1 RULE a EMIT ._user = 1`), 0},
		{stack("shop/_tcp", `SCOPE 1 RULE a EMIT ._name = 1, @goto = "shop/5"`), 1},
		{stack("unrelated", `SCOPE 1 RULE a EMIT ._user = 1`), 1},
	} {
		if found, _ := lang.Lint([]lang.Source{reader, c.other}, nil); len(found) != c.warnings {
			t.Errorf("beside %s: %+v", c.other.Files[0].Text, found)
		}
	}
}

func TestASinksStreamIsComparedWithThoseAppendedTo(t *testing.T) {
	beside := func(streams ...string) []lang.Diagnostic {
		sink := `SINK api WITH stream = "reading" EXEC "https://example.com"`
		sources := []lang.Source{{Name: "out", Files: []lang.File{{Path: "a.txcl", Text: []byte(sink)}}}}
		for i, stream := range streams {
			rule := `WITH stream = ` + stream + `, value = 1 EXEC "txco://stream/append"`
			sources = append(sources, lang.Source{Name: fmt.Sprint("in", i), Files: []lang.File{{Path: "1/a.txcl", Text: []byte(rule)}}})
		}
		found, _ := lang.Lint(sources, nil)
		return found
	}
	const want = `out:1:24: warning: none of these rules appends to the stream "reading"; did you mean "readings"?`
	found := beside(`"readings"`)
	if len(found) != 1 || !strings.HasPrefix(found[0].Render(found[0].Stack), want) {
		t.Fatalf("got %+v\nwant %s", found, want)
	}
	if fix := found[0].Fix; fix == nil || fix.Column != 25 || fix.Old != "reading" || fix.New != "readings" {
		t.Errorf("the fix is %+v", fix)
	}
	for _, streams := range [][]string{nil, {`"alarms"`}, {`"readings"`, `"reading"`}, {`"readings"`, `@client.text`}} {
		if found := beside(streams...); len(found) > 0 {
			t.Errorf("beside %s: %+v", streams, found)
		}
	}
}
