package listener

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// formatSpec writes s in the grammar, leaving out the name "default".
func formatSpec(s Spec) string {
	text := s.Addr
	if s.Name != defaultName {
		text = s.Name + "=" + text
	}
	if s.TLS {
		text += ";tls"
	}
	if s.SelfSigned {
		text += ";self-signed"
	}
	if s.Passthrough {
		text += ";passthrough"
	}
	if s.ALPN != nil {
		text += ";alpn=" + strings.Join(s.ALPN, "|")
	}
	if s.ClientCA != "" {
		text += ";client-ca=" + s.ClientCA
	}
	separator := ";proxy="
	for _, network := range s.Proxy {
		text, separator = text+separator+network.String(), "|"
	}
	if s.Idle != nil {
		text += ";idle=" + s.Idle.String()
	}
	return text + ";handler=" + s.Handler
}

var goodSpecs = map[string]string{
	"":                               "",
	"a=systemd:web;tls":              "a=systemd:web;tls;handler=line",
	":1;ALPN=mqtt|http/1.1;tls":      ":1;tls;alpn=mqtt|http/1.1;handler=line",
	":1;tls;client-ca=/etc/CA.pem":   ":1;tls;client-ca=/etc/CA.pem;handler=line",
	":1;passthrough;handler=forward": ":1;passthrough;handler=forward",
	":5050":                          ":5050;handler=line",
	":1, :2\r\n\t[::1]:3,":           ":1;handler=line :2;handler=line [::1]:3;handler=line",
	"localhost:0 localhost:0":        "localhost:0;handler=line localhost:0;handler=line",
	"irc=:6697;tls,raw=:5050":        "irc=:6697;tls;handler=line raw=:5050;handler=line",
	"echo=:7007;TLS;Handler=echo":    "echo=:7007;tls;handler=echo",
	":1;Self-Signed;idle=0":          ":1;tls;self-signed;idle=0s;handler=line",
	":1;self-signed;tls;idle=1m":     ":1;tls;self-signed;idle=1m0s;handler=line",
	":1;proxy=10.1.2.3/8|fdaa::/8":   ":1;proxy=10.0.0.0/8|fd00::/8;handler=line",
	":1;proxy=::1|192.0.2.1":         ":1;proxy=::1/128|192.0.2.1/32;handler=line",
	":1;proxy=::ffff:10.0.0.0/104":   ":1;proxy=10.0.0.0/8;handler=line",
}

var badSpecs = map[string]string{
	"systemd:":                          "not a socket's name",
	"a=systemd:0,b=systemd:0":           "used twice",
	":1;alpn=irc":                       "add ;tls",
	":1;proxy=::1;client-ca=ca.pem":     "add ;tls",
	":1;tls;client-ca":                  "needs a file",
	":1;tls;alpn=irc|":                  "not a protocol",
	":1;tls;alpn=acme-tls/1":            "leave acme-tls/1 out",
	"5050":                              "such as :5050",
	":65536":                            "not a port",
	":http":                             "not a port",
	"tcp://x:1":                         "not an address",
	"a/b:1":                             "not a host",
	"[::1%a/b]:1":                       "not a host",
	"=:1":                               "not a name",
	"a=":                                "not an address",
	"a=:1,a=:2":                         `"a=:2": the name "a" is used twice`,
	"a=:1,b=:1":                         "the address :1 is used twice",
	":1;tsl":                            `":1;tsl": unknown option "tsl"`,
	":1; tls":                           "an option is empty",
	":1 ;tls":                           "not an address",
	":1,tls":                            "not an address",
	":1,handler=echo":                   "not an address",
	":1;tls=false":                      "takes no value",
	":1;handler":                        "needs a name",
	":1;handler=ehco":                   `unknown handler "ehco": this build has `,
	":1;handler=echo;HANDLER=line":      "given twice",
	":1;idle=5":                         "not an idle timeout",
	":1;idle=-1s":                       "not an idle timeout",
	":1;proxy":                          "not a network",
	":1;proxy=10.0.0.0/8|":              "not a network",
	":1;proxy=10.0.0.0/33":              "not a network",
	":1;proxy=10.0.0.0/8,172.16.0.0/12": `with "|"`,
	":1;proxy=10.0.0.0/8;tls":           "does not combine",
	":1;self-signed;proxy=::1":          "does not combine",
}

func TestParseSpecs(t *testing.T) {
	for text, want := range goodSpecs {
		specs, err := ParseSpecs([]string{text})
		var got []string
		for _, spec := range specs {
			got = append(got, formatSpec(spec))
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for text, want := range badSpecs {
		if _, err := ParseSpecs([]string{text}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := ParseSpecs([]string{"a=:1", "a=:2"}); err == nil {
		t.Error("a name was repeated across two values")
	}
}

func FuzzParseSpecs(f *testing.F) {
	for _, table := range []map[string]string{goodSpecs, badSpecs} {
		for text := range table {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		specs, err := ParseSpecs([]string{text})
		if err != nil {
			return
		}
		var again []string
		for _, spec := range specs {
			again = append(again, formatSpec(spec))
			if spec.TLS && (spec.Passthrough || spec.Proxy != nil) || slices.Contains(spec.Proxy, netip.Prefix{}) {
				t.Errorf("accepted %+v", spec)
			}
		}
		if entries := strings.Fields(strings.ReplaceAll(text, ",", " ")); len(entries) != len(specs) {
			t.Errorf("%d entries gave %q", len(entries), again)
		}
		given, kept := strings.ToLower(text), strings.ToLower(strings.Join(again, ","))
		for _, option := range []string{";self-signed", ";proxy", ";passthrough", ";alpn", ";client-ca", ";idle", "|"} {
			if strings.Count(given, option) != strings.Count(kept, option) {
				t.Errorf("%s was lost or invented: %q", option, again)
			}
		}
		if reparsed, err := ParseSpecs(again); err != nil || !reflect.DeepEqual(reparsed, specs) {
			t.Errorf("%q reads back as %+v, %v", again, reparsed, err)
		}
	})
}
