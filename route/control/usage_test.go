package control_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/internal/store"
)

// total adds up the hours of a query, which a test may straddle.
func (n *node) total(q control.UsageQuery) (sum store.Usage) {
	n.t.Helper()
	for _, u := range must(n.Usage.List(n.t.Context(), q))(n.t) {
		sum = sum.Plus(u.Usage)
	}
	sum.CPUMicros = 0 // which no test can foresee
	return sum
}

type flatMeter struct{}

func (flatMeter) Carry(int64) int64 { return 7 }

func TestTotalsAreTheSumsOfTheLines(t *testing.T) {
	dir := t.TempDir()
	var lines bytes.Buffer
	n := open(t, func(o *control.Options) { o.DataDir, o.UsageLog = dir, &lines })
	n.push(scopes(`WHEN @client.text == "loop" EMIT @goto = 100`, `WHEN @client.text == "kv" WITH key = "n" EXEC "txco://kv/incr"`))
	c := n.connect(func(c *route.Conn) { c.Meter = flatMeter{} })
	c.Moved(3, 4)
	runs := c.Batch(t.Context(), route.BatchOptions{Replies: new([]byte)})
	for i := range 300 {
		must(runs.Run([]byte(map[int]string{70: "loop", 71: "kv", 200: "kv"}[i] + "\n")))(t)
	}
	runs.End()
	must(n.Tenants.Update(t.Context(), route.DefaultTenant, func(terms *control.Tenant) { terms.Suspended = true }))(t)
	if _, err := c.try("x"); err == nil {
		t.Error("a suspended tenant was admitted")
	}
	c.Close()
	n.close()

	want := store.Usage{BytesIn: 3, BytesOut: 4, Connections: 1}
	for text := range bytes.Lines(lines.Bytes()) {
		var line struct {
			Status string
			Fuel   int64
		}
		check(t, json.Unmarshal(text, &line))
		want.Runs++
		want.Fuel += line.Fuel
		if line.Status == "denied" {
			want.Denied++
			want.DeniedFuel += line.Fuel
		}
	}
	n = open(t, func(o *control.Options) { o.DataDir = dir })
	if got := n.total(control.UsageQuery{}); got != want || want.Runs != 302 || want.DeniedFuel != 7 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	check(t, n.Tenants.Create(t.Context(), "other"))
	for _, q := range []control.UsageQuery{{Tenant: "other"}, {Since: time.Now().Add(time.Hour)}, {Until: time.Now().Add(-2 * time.Hour)}} {
		if got := n.total(q); got != (store.Usage{}) {
			t.Errorf("%+v gave %+v", q, got)
		}
	}
}

func TestTotalsAreFiledByTheHour(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		n := open(t)
		n.push(scopes(`EMIT .a = 1`))
		c := n.connect()
		time.Sleep(time.Hour - time.Millisecond)
		c.expect("x", `{"a":1}`)
		time.Sleep(2 * time.Millisecond)
		c.expect("x", `{"a":1}`)
		rows := must(n.Usage.List(t.Context(), control.UsageQuery{}))(t)
		if len(rows) != 2 || rows[0].Runs != 2 || rows[1].Runs != 1 || rows[1].Hour.Sub(rows[0].Hour) != time.Hour {
			t.Errorf("got %+v", rows)
		}
	})
}

func TestAFleetCountsEachRunOnce(t *testing.T) {
	url := newFleet(t)
	w := newWire(t, url)
	n, other := join(t, w.url), join(t, url)
	n.push(scopes(`EMIT .a = 1`))
	other.push(scopes(`EMIT .a = 1`))
	c := n.connect()
	other.connect().expect("x", `{"a":1}`)

	w.cutCommits.Store(true)
	c.expect("x", `{"a":1}`)
	_, _ = n.Usage.List(t.Context(), control.UsageQuery{}) // whose write arrives, and is not acknowledged
	w.cutCommits.Store(false)

	w.frozen.Store(true)
	c.expect("x", `{"a":1}`)
	if _, err := n.Usage.List(t.Context(), control.UsageQuery{}); !errors.Is(err, control.ErrUnavailable) {
		t.Errorf("during an outage: %v", err)
	}
	w.frozen.Store(false)

	until(t, "every run", func() bool { return other.total(control.UsageQuery{}).Runs >= 5 })
	if got := n.total(control.UsageQuery{}); got.Runs != 5 || got.Connections != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestANewTenantIsNotBilledForADeletedOne(t *testing.T) {
	n := open(t, func(o *control.Options) { o.Listeners["default"] = route.Target{Tenant: "acme", Stack: "t"} })
	for earlier := range int64(3) {
		check(t, n.Tenants.Create(t.Context(), "acme"))
		if own, all := n.total(control.UsageQuery{Tenant: "acme"}), n.total(control.UsageQuery{}); own.Connections != 0 || all.Connections != earlier {
			t.Errorf("after %d tenants of its name, it has used %+v, and all have used %+v", earlier, own, all)
		}
		n.pushAs("acme", scopes(`EMIT .a = 1`))
		n.connect().Close()
		check(t, n.Tenants.Delete(t.Context(), "acme"))
	}
}
