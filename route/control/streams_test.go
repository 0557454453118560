package control_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

// appendRules append each item of a line to the stream s.
var appendRules = []string{
	`WHEN exists @client.json WITH stream = "s", items = @client.json EXEC "txco://stream/append"`,
	`WHEN exists @error EMIT .failed = @error.message`,
}

var streamS = control.StreamName{Tenant: route.DefaultTenant, Name: "s"}

// numbers returns a list of them, from first to last, as JSON.
func numbers(first, last int) string {
	var list []string
	for n := first; n <= last; n++ {
		list = append(list, fmt.Sprint(n))
	}
	return "[" + strings.Join(list, ",") + "]"
}

func (c client) append(items string) {
	c.t.Helper()
	c.expect(items, "{}")
}

func (n *node) records(o control.ReadOptions) (all []control.Record, _ error) {
	err := n.Streams.Read(n.t.Context(), streamS, o, func(page control.RecordPage) error {
		all = append(all, page.Records...)
		return nil
	})
	return all, err
}

func (n *node) stream() control.Stream {
	return must(n.Streams.List(n.t.Context(), route.DefaultTenant))(n.t)[0]
}

// eventually waits for something that the node does in the background.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("it never happened that %s", what)
		}
	}
}

func TestAStreamKeepsItsRecordsInOrder(t *testing.T) {
	dir := t.TempDir()
	inDir := func(o *control.Options) { o.DataDir = dir }
	n := open(t, inDir)
	n.push(scopes(appendRules...))
	wantError(n.records(control.ReadOptions{}))(t, control.ErrNotFound)
	c := n.connect()
	c.append(numbers(1, 10000))
	c.append(`[]`)
	c.append(numbers(10001, 10003))
	epoch := n.stream().Epoch
	n.close()

	n = open(t, inDir)
	n.connect().append(numbers(10004, 10004))
	for _, after := range []int64{0, 7000, 10003, 10004} {
		records := must(n.records(control.ReadOptions{After: after, Epoch: epoch}))(t)
		for i, r := range records {
			if want := after + int64(i) + 1; r.Position != want || string(r.Value) != fmt.Sprint(want) || time.Since(r.Time) > time.Minute {
				t.Fatalf("record %d is %+v", want, r)
			}
		}
		if len(records) != int(10004-after) {
			t.Errorf("%d records follow %d", len(records), after)
		}
	}
	wantError(n.records(control.ReadOptions{After: 10005}))(t, control.ErrConflict)
}

func TestAnAppendIsAllOrNone(t *testing.T) {
	n := open(t)
	n.push(scopes(appendRules...))
	c := n.connect()
	c.append(`["first"]`)
	for items, want := range map[string]string{
		numbers(1, 10001): "append them in parts",
		`[1, null]`:       "item 2: the record is null",
		`[1, "` + strings.Repeat("x", 1<<20) + `"]`: "item 2: a record may be 1048576 bytes",
	} {
		if reply := must(c.try(items))(t); !strings.Contains(reply, want) {
			t.Errorf("%.20s gave %.200s", items, reply)
		}
	}
	c.append(`["` + strings.Repeat("x", 1<<20-2) + `"]`)
	if s := n.stream(); s.Records != 2 {
		t.Errorf("the stream is %+v", s)
	}
}

func TestAFollowerWaitsForItsStreamAndLearnsOfItsDeletion(t *testing.T) {
	n := open(t)
	n.push(scopes(appendRules...))
	pages, ended := make(chan control.RecordPage, 10), make(chan error)
	go func() {
		ended <- n.Streams.Read(t.Context(), streamS, control.ReadOptions{Follow: true}, func(page control.RecordPage) error {
			pages <- page
			return nil
		})
	}()
	<-pages
	n.connect().append(`["a"]`)
	page := <-pages
	if len(page.Records) != 1 || page.Epoch == "" {
		t.Errorf("the follower got %+v", page)
	}
	check(t, n.Streams.Delete(t.Context(), streamS))
	if err := <-ended; !errors.Is(err, control.ErrConflict) {
		t.Errorf("the follower ended with %v", err)
	}
	n.connect().append(`["b"]`)
	if s := n.stream(); s.Last != 1 || s.Epoch == page.Epoch {
		t.Errorf("the new stream is %+v", s)
	}
}

func TestAStreamWithNoSinkKeepsItsWholeRetention(t *testing.T) {
	var errs errlog.Log
	n := open(t, func(o *control.Options) { o.MaxStreamBytes, o.Errors = 100_000, &errs })
	n.push(scopes(appendRules...))
	c, record, accepted := n.connect(), `["`+strings.Repeat("x", 1000)+`"]`, int64(0)
	reply := must(c.try(record))(t)
	for ; reply == "{}" && accepted < 200; reply = must(c.try(record))(t) {
		accepted++
	}
	if s := n.stream(); !strings.Contains(reply, "--stream-max-bytes-per-tenant") || s.Records != accepted || s.Bytes > 100_000 || s.Bytes < 98_000 {
		t.Errorf("after %d records came %s, and the stream is %+v", accepted, reply, s)
	}
	eventually(t, "the tenant was warned", func() bool {
		return slices.ContainsFunc(errs.Recent(""), func(e errlog.Entry) bool { return e.Kind == errlog.Stream })
	})
	check(t, n.Streams.Delete(t.Context(), streamS))
	c.append(record)
}

func TestARestoredStreamHasANewEpoch(t *testing.T) {
	n := open(t, func(o *control.Options) { o.DataDir = t.TempDir() })
	n.push(scopes(appendRules...))
	n.connect().append(numbers(1, 3))
	var backup bytes.Buffer
	check(t, n.Store.Backup(t.Context(), &backup))
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "txco.db"), backup.Bytes(), 0o600))
	var epochs []string
	for range 2 {
		restored := must(control.Open(context.Background(), control.Options{DataDir: dir}))(t)
		s := must(restored.Streams.List(t.Context(), ""))(t)[0]
		check(t, restored.Close())
		if epochs = append(epochs, s.Epoch); s.Records != 3 || s.Epoch == n.stream().Epoch || s.Epoch != epochs[0] {
			t.Errorf("%+v was restored as %+v, with the epochs %q", n.stream(), s, epochs)
		}
	}
}

func TestATenantsStreamsGoWithIt(t *testing.T) {
	n := open(t, func(o *control.Options) {
		o.Listeners = map[string]route.Target{"default": {Tenant: "acme", Stack: "t"}}
	})
	for range 2 {
		check(t, n.Tenants.Create(t.Context(), "acme"))
		n.pushAs("acme", scopes(appendRules...))
		n.connect().append(numbers(1, 3))
		if all := must(n.Streams.List(t.Context(), ""))(t); len(all) != 1 || all[0].Tenant != "acme" || all[0].Last != 3 {
			t.Errorf("the streams are %+v", all)
		}
		wantError(n.records(control.ReadOptions{}))(t, control.ErrNotFound)
		check(t, n.Tenants.Delete(t.Context(), "acme"))
	}
}
