package ingress

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"
)

const sample = `# routes
ingress:
  http:
    hosts: [a, b]
  tcp:
    listeners:
      raw:
        stack: shop/_tcp
      iot: {tenant: acme, stack: fleet/_tcp}
`

var sampleRoutes = Routes{"raw": {Tenant: "default", Stack: "shop/_tcp"}, "iot": {Tenant: "acme", Stack: "fleet/_tcp"}}

func load(t *testing.T, text string, overrides Routes) (Routes, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "ingress.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(file, overrides, zap.NewNop())
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	tabs := strings.ReplaceAll(sample, "  ", "\t")
	for name, text := range map[string]string{
		"clean":           sample,
		"crlf":            strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + sample,
		"tabs":            tabs,
		"no last newline": strings.TrimSpace(sample),
		"all at once":     "\ufeff" + strings.ReplaceAll(strings.TrimSpace(tabs), "\n", "\r\n"),
		"document marks":  "---\n" + sample + "---\n",
		"anchors":         "a: &a {tenant: acme}\nb: &b {stack: shop/_tcp}\ningress: {tcp: {listeners: {raw: *b, iot: {<<: *a, stack: fleet/_tcp}}}}",
	} {
		if got, err := load(t, text, nil); err != nil || !maps.Equal(got, sampleRoutes) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"listeners:", "listener:", `:6: unknown key "listener" in ingress.tcp`},
		{"stack: shop", "stak: shop", `:8: unknown key "stak" in listener "raw"`},
		{"stack: shop/_tcp", "tenant: acme", `:8: listener "raw" names no stack`},
		{"stack: shop/_tcp", "stack: shop tcp", `:8: listener "raw": `},
		{"stack: shop/_tcp", "shop/_tcp", `:8: listener "raw" must hold keys and values`},
		{"        stack:", "\tstack:", ":8: found indentation style that differs from earlier lines; indent with spaces or with tabs"},
		{"iot:", "raw:", `:9: `},
		{"tenant: acme", "tenant: [acme]", `:9: `},
		{"tenant: acme", "tenant: ", `:9: listener "iot" has a blank tenant`},
		{"tenant: acme", `tenant: ""`, `:9: listener "iot" has a blank tenant`},
		{"stack: shop/_tcp", "stack: shop/_tcp\n        tenant:", `:9: listener "raw" has a blank tenant`},
		{"tenant: acme", "<<: {tenant: ~}", `:9: listener "iot" has a blank tenant`},
		{"tenant: acme", "tenant: @", `:9: `},
	} {
		_, err := load(t, strings.Replace(sample, c.old, c.new, 1), nil)
		if err == nil || !strings.Contains(err.Error(), "ingress.yaml"+c.want) {
			t.Errorf("with %q: got %v, want %s", c.new, err, c.want)
		}
	}
}

func TestFlagWinsOverFile(t *testing.T) {
	byFlag, err := ParseFlag([]string{"raw=acme:till/_tcp, new=shop/_echo"})
	if err != nil {
		t.Fatal(err)
	}
	want := Routes{"raw": {Tenant: "acme", Stack: "till/_tcp"}, "new": {Tenant: "default", Stack: "shop/_echo"}, "iot": sampleRoutes["iot"]}
	if got, err := load(t, sample, byFlag); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestBadFlags(t *testing.T) {
	for _, value := range []string{"shop/_tcp", "=shop", "raw=", "raw=:shop", "raw=acme:", "raw=a,raw=b", "raw=../x"} {
		if routes, err := ParseFlag([]string{value}); err == nil {
			t.Errorf("%q gave %v", value, routes)
		}
	}
}

// Whichever of the two forms takes a text, its routes are sound and the file can say the same.
func FuzzRoutes(f *testing.F) {
	f.Add(sample)
	f.Add("a: &a {tenant: acme}\ningress: {tcp: {listeners: {iot: {<<: *a, stack: fleet/_tcp}}}}\n---\n")
	f.Add("raw=acme:till/_tcp, new=shop/_echo")
	f.Fuzz(func(t *testing.T, text string) {
		byFile, _ := parse([]byte(text))
		byFlag, _ := ParseFlag([]string{text})
		for _, routes := range []Routes{byFile, byFlag} {
			for name, target := range routes {
				file := fmt.Sprintf("ingress: {tcp: {listeners: {raw: {tenant: %q, stack: %q}}}}", target.Tenant, target.Stack)
				if again, err := parse([]byte(file)); target.Validate() != nil || err != nil || again["raw"] != target {
					t.Fatalf("%q leads to %+v, which reads back as %v, %v", name, target, again, err)
				}
			}
		}
	})
}
