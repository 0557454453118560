package route_test

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
	"github.com/txco/txco/scripts/pgtest"
)

// TestCases runs model-written cases whose answers came from the language's
// original implementation.
func TestCases(t *testing.T) { runCases(t, "", bothWays) }

func TestCasesOfKVOnPostgreSQL(t *testing.T) {
	server := pgtest.For(t)
	runCases(t, "txco://kv/", func(t *testing.T, name string, test func(*testing.T, *node)) {
		t.Run(name, func(t *testing.T) {
			test(t, open(t, func(o *control.Options) {
				o.Postgres = &control.Postgres{URL: server.NewSchema(t), Password: func() (string, error) { return pgtest.Password, nil }}
			}))
		})
	})
}

// runCases has run start each case that mentions a text.
func runCases(t *testing.T, mention string, run func(*testing.T, string, func(*testing.T, *node))) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/cases.jsonl"))(t))) {
		var c struct {
			Name, Line string
			Files      files
			Want       any
			Refused    bool
		}
		check(t, json.Unmarshal([]byte(line), &c))
		if !strings.Contains(line, mention) {
			continue
		}
		run(t, c.Name, func(t *testing.T, n *node) {
			_, err := n.Stacks.Push(t.Context(), route.DefaultTenant, c.Files.sources("t/"))
			if _, refused := errors.AsType[*lang.RulesError](err); refused && c.Refused {
				return
			} else if err != nil || c.Refused {
				t.Fatalf("push gave %v; want refused = %v", err, c.Refused)
			}
			reply := must(n.connect().try(c.Line))(t)
			var got any
			check(t, json.Unmarshal([]byte(reply), &got))
			if !matches(got, c.Want) {
				t.Errorf("got  %s\nwant %s", reply, must(json.Marshal(c.Want))(t))
			}
		})
	}
}

// matches is deep equality, where "<any>" matches anything.
func matches(got, want any) bool {
	wanted, ok := want.(map[string]any)
	if !ok {
		return want == "<any>" || reflect.DeepEqual(got, want)
	}
	object, ok := got.(map[string]any)
	for key := range wanted {
		member, present := object[key]
		ok = ok && present && matches(member, wanted[key])
	}
	return ok && len(object) == len(wanted)
}
