package txtest

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/txco/txco/cmd/internal/sandbox"
	"github.com/txco/txco/listener"
	"github.com/txco/txco/route/lang"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var rules = map[string]string{
	"greet": `WHEN @tcp.phase == "connect" && @client.ip == "203.0.113.9" EMIT @tcp.res.write = b64"go away\n", @tcp.res.action = "close"`,
	"say":   `WHEN @client.json.say != null EMIT @tcp.res.write = &b64encode(@client.json.say)`,
	"time":  `WHEN @client.text == "time" EMIT .now = &now("nanos"), .n = 1, .id = &concat("id-", &uuid())`,
	"quit":  `WHEN @client.text == "quit" EMIT @tcp.res.action = "close"`,
	"facts": `WHEN @client.text == "facts" EMIT .ip = @client.ip, .port = @tcp.local.port, .tls = @tcp.tls, .verified = @hostname_verified`,
	"get":   `WHEN @client.json.get != null WITH key = @client.json.get, into = ".got" EXEC "txco://kv/get"`,
	"a":     `WHEN @client.text =~ /^(post|both)$/ SET .b.n = 1 WITH body_path = ".b", headers.X-Via = "a", status_into = ".status" EXEC "https://api.example/x"`,
	"b":     `WHEN @client.text == "both" SET .b.n = 2 WITH body_path = ".b", secrets.headers.Key.secret = "KEY" EXEC "https://api.example/x"`,
	"log":   `WHEN @client.json.log != null WITH stream = "log", items = @client.json.log EXEC "txco://stream/append"`,
	"stamp": `WHEN @client.text == "stamp" WITH stream = "stamps", value = {at: &now("nanos"), raw: x"ff"} EXEC "txco://stream/append"`,
	"view":  `WHEN @client.text == "view" EXEC "https://api.example/x"`,
}

func play(t *testing.T, stack, text string) (*Result, error) {
	t.Helper()
	source := lang.Source{Name: stack}
	for name, rule := range rules {
		source.Files = append(source.Files, lang.File{Path: "100/" + name + ".txcl", Text: []byte(rule)})
	}
	script, err := Parse("t.txtest", []byte(text))
	if err != nil {
		return nil, err
	}
	return script.Play(t.Context(), sandbox.Options{Sources: []lang.Source{source}, Stack: stack, Listen: listener.Options{MaxLineBytes: 1000}})
}

func mustPlay(t *testing.T, text string) *Result {
	t.Helper()
	result, err := play(t, "t/_tcp", text)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func report(r *Result) string {
	var b strings.Builder
	r.Report(&b, false)
	return b.String()
}

// savings are the ways in which an editor may write the same text.
var savings = map[string]func(string) string{
	"clean":           func(s string) string { return s },
	"CRLF":            func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
	"byte-order mark": func(s string) string { return byteOrderMark + s },
	"no last newline": func(s string) string { return strings.TrimSuffix(s, "\n") },
}

func TestPasses(t *testing.T) {
	const text = `kv k {"a":[1.0,9007199254740993]}
KV "two words" plain text
secret KEY hunter2
respond POST https://api.example/<any> 200 {"id":7}
Connect as=first
silent
> {"get":"k"}
< { "got": {"a": [1, 9007199254740993]} }
>{"get":"two words"}
<{"got":"plain text"}
>> "ti"
>> "me\n"
< {"id":"id-<any>","<any>":"<any>"}
> {"say":"a\nb"}
<< "a\nb"

connect client=[2001:db8::1]:7 local=192.0.2.1:99 sni=Shop.example.com verified alpn=irc tls=1.2 crlf
> facts
< {"ip":"2001:db8::1","port":99,"verified":true,"tls":{"enabled":true,"sni":"Shop.example.com","alpn":"irc","version":"TLS 1.2"}}
> {"say":"*2 hi there\r\n\r\n"}
< *2 <any> there
<
eof
closed

connect client=203.0.113.9
< go away
closed

connect
> {"log":[{"b":1,"a":2.0},"two words",3,"ord-7",[]]}
APPEND log
append log { "a": 2, "b": 1 }
append log two words
append log 3
append log "ord-<any>"
< {}
> stamp
< {}
append stamps {"at":"<any>","raw":"\uDCFF"}

use first
  # The loose one must leave the first request to the exact one.
> both
request POST https://api.example/x
header Key: hunter2
request POST <any> {"n":1}
< {"id":7,"status":200}
> both
request POST https://api.example/x
request POST https://api.example/x {"n":1}
< <any>
respond POST https://api.example/x refused
> post
request POST https://api.example/x
< {"error":{"message":"the request failed: connection refused"}}
`
	for name, save := range savings {
		if r := mustPlay(t, save(text)); !r.Passed() {
			t.Errorf("%s:\n%s", name, report(r))
		}
	}
}

func TestEchoHangsUpAtItsLimit(t *testing.T) {
	r, err := play(t, "t/_echo", "connect\n> "+strings.Repeat("x", 600)+"\n<< \""+strings.Repeat("x", 500)+"\"\nclosed\n")
	if err != nil || !r.Passed() {
		t.Error(err, report(r))
	}
}

func TestUpdate(t *testing.T) {
	const start = "respond POST <any> 200\nconnect\n"
	for _, test := range []struct{ name, before, after string }{
		{"adds", "> quit\n", "> quit\n< {}\nclosed\n"},
		{"removes", "> {\"say\":\"\"}\n< hi\n# why\nclosed\n", "> {\"say\":\"\"}\n# why\n"},
		{"silent", "> x\nsilent\n", "> x\n< {}\n"},
		{"wildcards", "> time\n# now\n  < {\"now\":\"<any>\",\"n\":2,\"id\":\"id-<any>\",\"gone\":\"<any>\"}\n", "> time\n# now\n  < {\"id\":\"id-<any>\",\"n\":1,\"now\":\"<any>\"}\n"},
		{"shifts", "> {\"say\":\"a\\nb 1\\nc\\n\"}\n< b <any>\n< d\n", "> {\"say\":\"a\\nb 1\\nc\\n\"}\n< a\n< b <any>\n< c\n"},
		{"line ending", "> {\"say\":\"a\\r\\n b\\nc\"}\n< a\n", "> {\"say\":\"a\\r\\n b\\nc\"}\n<< \"a\\r\\n\"\n<< \" b\\n\"\n<< \"c\"\n"},
		{"digits", "kv k 9007199254740993\n> {\"get\":\"k\"}\n< {\"got\":9007199254740992}\n", "kv k 9007199254740993\n> {\"get\":\"k\"}\n< {\"got\":9007199254740993}\n"},
		{"type", "kv k 1\n> {\"get\":\"k\"}\n< {\"got\":\"1\"}\n", "kv k 1\n> {\"get\":\"k\"}\n< {\"got\":1}\n"},
		{"new request", "> view\n< {}\n", "> view\nrequest POST https://api.example/x {\"_ts\":\"<any>\",\"_txc\":\"<any>\"}\n< {}\n"},
		{"new records", "> {\"log\":[1,\"a\"]}\n", "> {\"log\":[1,\"a\"]}\nappend log 1\nappend log \"a\"\n< {}\n"},
		{"fewer records", "> {\"log\":[1]}\nappend log 1\nappend log 1\n", "> {\"log\":[1]}\nappend log 1\n< {}\n"},
		{"other stream", "> {\"log\":[1]}\nappend logs 1\n< {}\n", "> {\"log\":[1]}\nappend log 1\n< {}\n"},
		{
			"other byte", "> stamp\nappend stamps {\"at\":\"<any>\",\"raw\":\"\\udcfe\"}\n< {}\n",
			"> stamp\nappend stamps {\"at\":\"<any>\",\"raw\":\"\\udcff\"}\n< {}\n",
		},
		{"no request", "> x\nrequest GET <any>\nheader A: b\n< {}\n", "> x\n< {}\n"},
		{
			"other request", "> post\nrequest PUT https://<any> {\"n\":2}\nheader x-via: b\nheader Absent: <any>\n< <any>\n",
			"> post\nrequest POST https://<any> {\"n\":1}\nheader x-via: a\n< <any>\n",
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			for name, save := range savings {
				r := mustPlay(t, save(start+test.before))
				if got, want := string(r.Updated()), save(start+test.after); r.Passed() || got != want {
					t.Errorf("%s: passed %v, and became %q; want %q", name, r.Passed(), got, want)
				}
			}
			if r := mustPlay(t, start+test.after); !r.Passed() {
				t.Errorf("still fails:\n%s", report(r))
			}
		})
	}
}

func TestReport(t *testing.T) {
	got := report(mustPlay(t, "respond POST <any> refused\nconnect\n> {\"say\":\"a\\n\\u001b[2J\\n\"}\n< a\n< b\n> post\nrequest POST <any>\n< ok\n"))
	want := `t.txtest:5: - expected, + got
     3   > {"say":"a\n\u001b[2J\n"}
     4   < a
     5 - < b
       + << "\x1b[2J\n"
t.txtest:8: - expected, + got
     6   > post
     7   request POST <any>
     8 - < ok
       + < {"error":{"message":"the request failed: connection refused"}}
         (rule a of t/_tcp/100 failed: the request failed: connection refused)
         (no rule handled a failure, so the reply and the verdicts were rejected)
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

var mistakes = map[string]string{
	"# nothing\n":                         ":1: this tests nothing",
	"> hi":                                ":1: there is no connection yet",
	"connect\nkv a 1\n< hi":               ":3: < must follow",
	"clock noon":                          ":1: clock takes a time",
	"connect\nclock 2026-03-04T12:30:00Z": ":2: clock comes once",
	"connect\nhunter2":                    ":2: a line starts with #",
	"connect\n>> hi":                      ":2: >> takes some bytes",
	"connect\n<<":                         ":2: << takes some bytes",
	"connect\nsilent\n< hi":               ":3: line 2 says silent",
	"connect\nclosed # bye":               ":2: closed stands alone",
	"connect\nheader A: b":                ":2: write header",
	"connect\nrequest /x":                 ":2: write request",
	"connect\nappend {}":                  ":2: write append",
	"connect\nappend log {oops}":          ":2: the value starts like JSON",
	"connect ip=1":                        `:1: "ip=1" is not one of`,
	"connect client=me":                   `:1: "me" is not an address`,
	"connect verified":                    ":1: verified needs a hostname",
	"connect as=a\nconnect as=a":          `:2: there is a connection named "a"`,
	"connect\nuse b":                      `:2: no connection is named "b"`,
	"kv a {oops}":                         ":1: the value starts like JSON",
	"kv a/ 1\nconnect":                    ":1: a key must be",
	"respond GET https://a.example/":      ":1: write respond",
	"\xff\xfec\x00":                       ":1: this is not UTF-8",
	"# old\rconnect\r":                    ":1: a carriage return",
	"connect\n> quit\n> again":            ":3: the connection has closed",
	"connect\n> post":                     ":2: an HTTP op has no response set; above this line, add one such as: respond POST https://api.example/x 200 {}",
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		if _, err := play(t, "t/_tcp", text); err == nil || !strings.HasPrefix(err.Error(), "t.txtest"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v; want %s", text, err, want)
		}
	}
}

func sameStep(a, b *step) bool {
	return reflect.DeepEqual(a.action, b.action) && len(a.requests) == len(b.requests) &&
		slices.EqualFunc(a.replies, b.replies, func(a, b wantedReply) bool { return a.raw == b.raw && a.text == b.text })
}

// FuzzParse checks that how a transcript is saved makes no difference, and that
// whatever a step receives, the update reads back and expects it.
func FuzzParse(f *testing.F) {
	for text := range mistakes {
		f.Add(text, "hi\n")
	}
	f.Add("connect\n< <any>\n<< \"a\\nb\"\n# c\n< {\"a\":[\"<any>\",1]}\nrequest GET <any>\nheader A: b\nclosed", "x\na\nb{\"a\":[2,2]}\n\xff\r\n")
	f.Add("kv \"n/a b\" {}\nsecret S v\nrespond GET https://a.example/ 200 {}\nconnect as=a crlf tls=1.2 sni=a verified alpn=x client=[::1]:1\n>> \"\\x00\"\nsilent\nuse a\neof\n< {\"<any>\":1}", "{\"a\":1}\n")
	f.Fuzz(func(t *testing.T, text, received string) {
		script, err := Parse("t", []byte(text))
		for name, save := range savings {
			if strings.HasPrefix(text, byteOrderMark) {
				break
			}
			if saved, savedErr := Parse("t", []byte(save(text))); (err == nil) != (savedErr == nil) || err == nil && !slices.EqualFunc(saved.steps, script.steps, sameStep) {
				t.Fatalf("%s: got %v; want %v", name, savedErr, err)
			}
		}
		if err != nil {
			return
		}
		got := outcome{received: received, eol: "\n", closed: len(received)%2 == 0}
		result := &Result{transcript: script}
		for _, s := range script.steps {
			if edits := s.compare(got); s.exchanges() && edits != nil {
				result.failures = append(result.failures, failure{step: s, edits: edits})
			}
		}
		if result.Passed() {
			return
		}
		updated, err := Parse("t", result.Updated())
		if err != nil {
			t.Fatalf("%v in %q", err, result.Updated())
		}
		for _, s := range updated.steps {
			if edits := s.compare(got); s.exchanges() && edits != nil {
				t.Fatalf("%q still needs %v", result.Updated(), edits)
			}
		}
	})
}
