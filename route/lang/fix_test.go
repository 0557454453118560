package lang_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/txco/txco/route/lang"
)

func lintText(text string) []lang.Diagnostic {
	found, _ := lang.Lint([]lang.Source{{Name: "shop/_tcp", Files: []lang.File{{Path: "rules.txcl", Text: []byte(text)}}}}, []string{"forward"})
	return found
}

// Each case has one mistake, given as «written→meant», and there is a case for each message that says "did you mean".
func TestEachDidYouMeanHasItsFix(t *testing.T) {
	for _, text := range []string{
		`«EMTI→EMIT» .a = 1`,
		`WITH timeout = 1 «EXCE→EXEC» "txco://noop"`,
		`WHEN @src «=→==» "tcp"`,
		`EMIT .a = 1 «=→==» 1`,
		`EMIT .a = "😀", .b = «&uper→&upper»("a")`,
		`EMIT .a = f"{«&twise→&twice»(1)}" DEF &twice(n) = n * 2`,
		`EMIT .a = [«itme→item» FOR item IN [1]]`,
		`EMIT .a = &f(1) DEF &f(count) = «cuont→count»`,
		`WHEN «@clinet→@client».ip == "a"`,
		`WHEN @client.«txet→text» == "a"`,
		`WHEN ._txc.client.«txet→text» == "a"`,
		`WHEN @tcp.«phsae→phase» == "line"`,
		`WHEN @forward.«phsae→phase» == "open"`,
		`EMIT «@hlat→@halt» = true`,
		`EMIT ._txc.«hlat→halt» = true`,
		`EMIT @tcp.res.«sned→send» = "a"`,
		`WHEN @tcp.phase == "«conect→connect»"`,
		`WHEN @tcp.phase =~ /^«conect→connect»$/`,
		`EMIT @tcp.res.action = "«clsoe→close»"`,
		`EMIT .a = &now("«milis→millis»")`,
		`EXEC "txco://«nop→noop»"`,
		`EXEC "«noop→txco://noop»"`,
		`WITH key = "a", «fallbak→fallback» = 1 EXEC "txco://kv/get"`,
		`WITH method = "«psot→POST»" EXEC "https://example.com"`,
		`WITH response = "«txet→text»", into = "._a" EXEC "https://example.com"`,
		`SET .m = &unpack("count:u8", @client.text) EMIT .cuont = .m.«cuont→count»`,
		`EMIT ._count = 1 SCOPE 2 RULE b EMIT .a = .«_cuont→_count»`,
		`SINK s WITH stream = "a" EXEC "«htps→https»://example.com"`,
		`SINK s WITH stream = "a", «btach→batch» = 1 EXEC "https://example.com"`,
		"SINK s WITH stream = \"a\", format =\n\"«lnies→lines»\" EXEC \"https://example.com\"",
		`SINK s WITH stream = "a", table = "t" EXEC "postgres://u@sslmod/db?«sslmod→sslmode»=require"`,
	} {
		before, rest, _ := strings.Cut("SCOPE 1 RULE a "+text, "«")
		written, rest, _ := strings.Cut(rest, "→")
		meant, after, _ := strings.Cut(rest, "»")
		found := lintText(before + written + after)
		i := slices.IndexFunc(found, func(d lang.Diagnostic) bool { return strings.Contains(d.Message, "did you mean") })
		if i < 0 || found[i].Fix == nil {
			t.Errorf("%s\nhas no fix among %+v", text, found)
			continue
		}
		fix, lines := found[i].Fix, strings.Split(before+written+after, "\n")
		line := []rune(lines[fix.Line-1])
		lines[fix.Line-1] = string(line[:fix.Column-1]) + fix.New + strings.TrimPrefix(string(line[fix.Column-1:]), fix.Old)
		if got := strings.Join(lines, "\n"); got != before+meant+after {
			t.Errorf("%s\nis fixed as\n%s", text, got)
		}
	}
}
