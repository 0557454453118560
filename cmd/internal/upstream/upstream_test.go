package upstream

import (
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

	const good = "box=ws://h;token-file=t;tenants=a"
	for text, want := range map[string]string{
		"ws://h?tkn=hunter2":      "has no name",
		"box=http://h":            "must look like ws://",
		"box=ws://h?tkn=hunter2":  "holds a credential",
		"box=ws://me:hunter2@h":   "holds a credential",
		"box=ws://h;tenants=a":    "add ;token-file=",
		"box=ws://h;token-file=t": "open to no tenant",
		"box=ws://h;token-file":   "needs a file",
		"box=ws://h;tenants=*":    "is not a tenant",
		good + "|":                "is not a tenant",
		good + ";":                "is empty",
		good + ";TENANTS=b":       "given twice",
		good + ";token=hunter2":   "unknown option",
		good + ";ca-file=c":       "use wss://",
		good + " " + good:         "used twice",
	} {
		if _, err := Parse(strings.Fields(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want %q", text, err, want)
		}
	}
}
