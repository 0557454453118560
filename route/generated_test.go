package route_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

// recorded is a stack, the lines of one connection, and how each is answered.
type recorded struct {
	Files files    `json:"files"`
	Lines []string `json:"lines"`
	Want  []answer `json:"want"`
}

type answer struct {
	Reply   string `json:"reply"`
	Verdict string `json:"verdict"` // @tcp.res
	Status  string `json:"status"`
	Fuel    int64  `json:"fuel"`
}

const smallHops = 12

func small(o *control.Options) { o.MaxHops, o.UsageLog = smallHops, nil }

// TestRulesMeanWhatTheyDid runs randomly generated stacks, whose answers were recorded from
// released versions. A stored rule must keep its reply, state and fuel, unless the changelog says otherwise.
func TestRulesMeanWhatTheyDid(t *testing.T) {
	n, i := open(t, small), 0
	for line := range strings.Lines(string(must(os.ReadFile("testdata/generated.jsonl"))(t))) {
		var c recorded
		check(t, json.Unmarshal([]byte(line), &c))
		if got := n.answers(i, c); !slices.Equal(got, c.Want) {
			t.Errorf("%s\n%q\ngot  %v\nwant %v", c.Files, c.Lines, got, c.Want)
		}
		i++
	}
}

// answers runs a case as a tenant of its own.
func (n *node) answers(i int, c recorded) (answers []answer) {
	t, tenant := n.t, fmt.Sprint("t", i)
	check(t, n.Tenants.Create(t.Context(), tenant))
	if _, err := n.Stacks.Push(t.Context(), tenant, c.Files.sources("t/_tcp/")); err != nil {
		return []answer{{Status: err.Error()}}
	}
	must(n.Hostnames.Add(t.Context(), control.Hostname{Name: tenant + ".localhost", Tenant: tenant, Stack: "t", Verified: true}))(t)
	client, err := n.tryConnect(sni(tenant + ".localhost"))
	if err != nil && !errors.Is(err, route.ErrConnectFailed) { // most of the rules fire on the connect run too
		return []answer{{Status: "not connected"}}
	}
	for _, line := range c.Lines {
		res := must(client.Run(t.Context(), route.Event{Source: "tcp", Body: []byte(line + "\n"), Timeout: time.Minute}))(t)
		answers = append(answers, answer{string(res.Payload.AppendPublic(nil)), string(res.Payload.Get("@tcp.res").AppendPublic(nil)), res.Status, res.Fuel})
	}
	return answers
}
