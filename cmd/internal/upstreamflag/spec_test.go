package upstreamflag

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	specs, err := Parse([]string{"box=wss://Box.example:8765/x;Token-File=t;tenants=a|b;ca-file=c"})
	if err != nil || len(specs) != 1 {
		t.Fatal(specs, err)
	}
	if s := specs[0]; s.Name != "box" || s.URL.String() != "wss://box.example:8765/x" || s.TokenFile != "t" || s.CAFile != "c" || !slices.Equal(s.Tenants, []string{"a", "b"}) {
		t.Errorf("got %+v", s)
	}

	const good, local = "box=ws://h;token-file=t;tenants=a", "box=ws://localhost;token-file=t;tenants=a"
	specs, err = Parse([]string{good + ";Allow-Plain-HTTP;token-in-url"})
	if err != nil || !specs[0].AllowPlainHTTP || !specs[0].TokenInURL {
		t.Errorf("got %+v, %v", specs, err)
	}

	for text, want := range map[string]string{
		"ws://h?tkn=hunter2":             "has no name",
		"box=http://h":                   "must look like ws://",
		"box=ws://h?tkn=hunter2":         "holds a credential",
		"box=ws://me:hunter2@h":          "holds a credential",
		"box=ws://h;tenants=a":           "add ;token-file=",
		"box=ws://h;token-file=t":        "open to no tenant",
		"box=ws://h;token-file":          "needs a file",
		"box=ws://h;tenants=*":           "is not a tenant",
		good + "|":                       "is not a tenant",
		good + ";":                       "is empty",
		good + ";TENANTS=b":              "given twice",
		good + ";token=hunter2":          "unknown option",
		good + ";ca-file=c":              "use wss://",
		good:                             "use wss://, or add ;allow-plain-http",
		good + ";allow-plain-http=false": "takes no value",
		good + ";token-in-url=":          "takes no value",
		local + " " + local:              "used twice",
	} {
		if _, err := Parse(strings.Fields(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %q", text, err, want)
		}
	}
}

// What parses is complete, holds no credential, and means the same when written out again.
func FuzzParse(f *testing.F) {
	f.Add("box=wss://Box.example:8765/x?a=b;Token-File=t;tenants=a|b;ca-file=c")
	f.Add("b=ws://[fe80::1%25Eth0]:1;tenants=a;token-file=t;allow-plain-http;token-in-url")
	f.Add("b=ws://me:pw@h?tkn=x;tenants=a;token-file=t")
	f.Fuzz(func(t *testing.T, text string) {
		specs, err := Parse([]string{text})
		if err != nil {
			return
		}
		s := specs[0]
		if s.URL.User != nil || s.URL.Query().Has("tkn") || s.TokenFile == "" || len(s.Tenants) == 0 || slices.Contains(s.Tenants, "") {
			t.Fatalf("accepted %+v", s)
		}
		written := s.Name + "=" + s.URL.String() + ";token-file=" + s.TokenFile + ";tenants=" + strings.Join(s.Tenants, "|")
		if s.CAFile != "" {
			written += ";ca-file=" + s.CAFile
		}
		if s.AllowPlainHTTP {
			written += ";allow-plain-http"
		}
		if s.TokenInURL {
			written += ";token-in-url"
		}
		again, err := Parse([]string{written})
		if err != nil || again[0].URL.String() != s.URL.String() {
			t.Fatalf("%q reads back as %+v, %v", written, again, err)
		}
		again[0].URL = s.URL
		if !reflect.DeepEqual(again, specs) {
			t.Fatalf("%q reads back as %+v", written, again)
		}
	})
}
