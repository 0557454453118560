package route_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/connfilter"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

// watchName has connections named by the lines that begin with "=", and watches the name "a".
func watchName(t *testing.T) (*node, <-chan route.Trace) {
	n := open(t)
	n.push(scopes(`WHEN @client.text =~ /^=/ EMIT @tcp.res.name = &slice(@client.text, 1)`))
	traces, stop := n.Watch(route.WatchOptions{Filter: connfilter.Filter{Name: "a"}})
	t.Cleanup(stop)
	return n, traces
}

func withID(id string) func(*route.Conn) { return func(c *route.Conn) { c.ID = id } }

// queuedLines returns the lines of the traces that are waiting, and the gaps between them.
func queuedLines(traces <-chan route.Trace) (lines string) {
	for len(traces) > 0 {
		t := <-traces
		if t.Missed > 0 {
			lines += fmt.Sprintf("(%d)", t.Missed)
		}
		if _, former, renamed := strings.Cut(t.Note, "was named "); renamed {
			lines += "[named " + strings.Fields(former)[0] + "]"
		}
		lines += strings.TrimSpace(t.Line) + ";"
	}
	return lines
}

func TestAWatcherOfANameSeesItsConnectionsAlone(t *testing.T) {
	for sent, want := range map[string]string{
		"x =a y":                            ";x;=a;y;",
		"x =b y":                            "",
		"=a x =b y":                         ";=a;x;=b;",
		"=b x =a y":                         `[named "b"];y;`,
		"=b =c x":                           "",
		strings.Repeat("x ", 14) + "=a":     ";" + strings.Repeat("x;", 14) + "=a;",
		strings.Repeat("x ", 20) + "=a y z": ";" + strings.Repeat("x;", 15) + "(6)y;z;",
	} {
		n, traces := watchName(t)
		c := n.connect()
		for line := range strings.FieldsSeq(sent) {
			c.expect(line, `{}`)
		}
		if got := queuedLines(traces); got != want {
			t.Errorf("%s: got %s, want %s", sent, got, want)
		}
	}
}

func TestWhatIsKeptOfUnnamedConnectionsIsBounded(t *testing.T) {
	for closing, want := range map[bool]string{true: ";=a;", false: "(1)=a;"} {
		n, traces := watchName(t)
		first := n.connect()
		for i := range 200 {
			c := n.connect(withID(strconv.Itoa(i)))
			for range 15 {
				c.expect(strings.Repeat("x", 4<<10), `{}`)
			}
			if closing {
				c.Close()
			}
		}
		first.expect("=a", `{}`)
		if got := queuedLines(traces); got != want {
			t.Errorf("with closing %v: got %s, want %s", closing, got, want)
		}
	}
}

func TestAFilteredWatcherCostsOtherConnectionsNoAllocation(t *testing.T) {
	n := open(t)
	n.push(scopes(`WHEN @client.text == "login" EMIT @tcp.res.name = "b"`))
	c := n.connect()
	c.expect("login", `{}`)
	var replies []byte
	b := c.Batch(t.Context(), route.BatchOptions{Replies: &replies})
	defer b.End()
	message := []byte("x\n")
	run := func() {
		replies = replies[:0]
		must(b.Run(message))(t)
	}
	alone := testing.AllocsPerRun(200, run)
	for _, filter := range []connfilter.Filter{{Name: "a"}, {Conn: "abc"}} {
		_, stop := n.Watch(route.WatchOptions{Filter: filter})
		defer stop()
	}
	if watched := testing.AllocsPerRun(200, run); watched > alone {
		t.Errorf("a run makes %v allocations, and %v with no watcher", watched, alone)
	}
}

func TestANameMayNotHoldWhatIsRedacted(t *testing.T) {
	for rule, want := range map[string]string{
		`WITH redact = "@client.json.token" EMIT @tcp.res.name = @client.json.id`:                  "pump7",
		`WITH redact = "@client.json.token" EMIT @tcp.res.name = @client.json.token`:               "",
		`WITH omit = "@client.json.token" EMIT @tcp.res.name = f"dev-{@client.json.token}"`:        "",
		`SET .token = @client.json.token WITH redact = ".token" EMIT @tcp.res.name = .token`:       "",
		`WITH redact = "@tcp.res.name" EMIT @tcp.res.name = @client.json.id`:                       "",
		`WITH redact = "@client.text" EMIT @tcp.res.name = @client.json.id`:                        "pump7",
		`EMIT @tcp.res.name = @client.json.token ; WHEN .x WITH omit = "@client.json" EMIT .x = 1`: "",
	} {
		n := open(t)
		n.push(scopes(rule))
		c := n.connect()
		c.expect(`{"id":"pump7","token":"hunter22"}`, `{}`)
		if got := c.Name(); got != want {
			t.Errorf("%s: the name is %q, want %q", rule, got, want)
		}
	}
}

func TestANewTenantIsNotToldOfTheConnectionsOfADeletedOne(t *testing.T) {
	log := new(errlog.Log)
	n := open(t, func(o *control.Options) {
		o.Errors = log
		o.Listeners["default"] = route.Target{Tenant: "acme", Stack: "t"}
	})
	create := func() client {
		check(t, n.Tenants.Create(t.Context(), "acme"))
		n.pushAs("acme", scopes(`EMIT .a = 1`))
		return n.connect()
	}
	old := create()
	check(t, n.Tenants.Delete(t.Context(), "acme"))
	old.Report(errlog.Framing, "while no tenant has the name", "")
	if _, err := n.tryConnect(); !errors.Is(err, route.ErrUnrouted) {
		t.Errorf("a client that came back got %v", err)
	}
	current := create()
	traces, stop := n.Watch(route.WatchOptions{})
	defer stop()
	for cause, c := range map[string]client{"old": old, "current": current} {
		c.Report(errlog.Framing, cause, "")
		c.NoteInput(route.NoteSkipped, 1, []byte("x"), func() string { return cause })
	}
	if got := log.Recent("acme"); len(got) != 1 || got[0].Cause != "current" {
		t.Errorf("got the errors %+v, want only that of the current connection", got)
	}
	if count := len(traces); count != 1 || (<-traces).Note != "current" {
		t.Errorf("got %d notes, want only that of the current connection", count)
	}
	if _, err := n.Resume(t.Context(), route.Conn{ID: "1"}, old.Leave(), 0); !errors.Is(err, route.ErrRerouted) {
		t.Errorf("an upgrade gave the connection to the new tenant: %v", err)
	}
}
