package control_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
)

// isKVWrite reports whether the caller is within one of kv's transactions, and not one of a push or
// of the usage totals.
func isKVWrite() bool { return bytes.Contains(debug.Stack(), []byte("(*Store).Transact(")) }

// isMerge reports whether the caller is within the transaction in which a fleet's upkeep adds up
// tenants' sizes, and not its sweep. That comes by the real clock, at no fixed place among the steps.
func isMerge() bool {
	stack := debug.Stack()
	return bytes.Contains(stack, []byte("(*shared).tidy")) && !bytes.Contains(stack, []byte(".removeExpired("))
}

// diskFull returns SQLite's own error, which has no constructor.
func diskFull(t *testing.T) error {
	db := must(sql.Open("sqlite", ":memory:?_pragma=max_page_count(1)"))(t)
	defer db.Close()
	_, err := db.Exec(`CREATE TABLE t (c)`)
	if !strings.Contains(fmt.Sprint(err), "disk is full") {
		t.Fatalf("got %v", err)
	}
	return err
}

// fault is what befalls a step. With no error, the step hangs past every timeout, and then goes on.
type fault struct {
	err   error
	lasts time.Duration // for later steps too
}

// faultyRun is a node whose store has a fault at one step, and a record of what it must hold.
type faultyRun struct {
	*node
	options func(*control.Options)
	errors  *errlog.Log
	want    map[string]string // by key
	expiry  time.Time         // of the key "expired"

	mu     sync.Mutex
	steps  []string // so far
	target int      // the index of the step that has the fault, or -1
	fault  fault
	until  time.Time // when that ends, once it has struck
	struck bool      // since that was last looked at
}

const faultyCap = 2000

func openFaulty(t *testing.T, target int, fault fault) *faultyRun {
	r := &faultyRun{errors: new(errlog.Log), want: map[string]string{}, target: target, fault: fault}
	dir := t.TempDir()
	r.options = func(o *control.Options) { o.DataDir, o.MaxKVBytes = dir, faultyCap }
	r.node = open(t, r.options, func(o *control.Options) { o.Errors, o.Faults = r.errors, r.step })
	r.push(kvRules("t"))
	r.idle(time.Second / 2) // so that no write comes at the same moment as the upkeep
	return r
}

func (r *faultyRun) step(name string) error {
	if !isKVWrite() || isMerge() {
		return nil
	}
	r.mu.Lock()
	// A fleet yields the table of sizes in its first commit, and after that by the real clock.
	if len(r.steps) > 0 && strings.Contains(name, "LOCK TABLE kv_sizes") {
		r.mu.Unlock()
		return nil
	}
	due := len(r.steps) == r.target
	r.steps, r.struck = append(r.steps, name), r.struck || due
	if due {
		r.until = time.Now().Add(r.fault.lasts)
	}
	due = due || time.Now().Before(r.until)
	r.mu.Unlock()
	switch {
	case !due:
		return nil
	case r.fault.err != nil:
		return r.fault.err
	}
	time.Sleep(4 * time.Second)
	if r.Store.Health() == nil {
		r.t.Error("the store is healthy while it hangs")
	}
	time.Sleep(time.Minute)
	return nil
}

func (r *faultyRun) takeStruck() (struck bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	struck, r.struck = r.struck, false
	return struck
}

// write sends a line that leaves a key with a value, or with "" deletes it. If the fault strikes, it
// checks the outcome and sends the line again.
func (r *faultyRun) write(line, key, value string) {
	r.t.Helper()
	reply, err := r.connect().try(line)
	acknowledged := err == nil && !strings.Contains(reply, "failed")
	if struck := r.takeStruck(); acknowledged == struck {
		r.t.Fatalf("%.40s gave %s, %v; did the fault strike? %v", line, reply, err, struck)
	}
	if !acknowledged {
		if postgres == nil && !errors.Is(err, route.ErrUnsaved) {
			r.t.Errorf("%.40s gave %s, %v", line, reply, err)
		}
		if !slices.ContainsFunc(r.errors.Recent(route.DefaultTenant), func(e errlog.Entry) bool { return e.Kind == errlog.Store }) {
			r.t.Errorf("the tenant is told only %+v", r.errors.Recent(""))
		}
		// A hang ends in success, and a fleet has no memory for its database to disagree with.
		if made := r.fault.err == nil || postgres != nil && r.steps[r.target] == "committed"; !made {
			r.checkValues(r.node, "the node")
			if r.fault.lasts > 0 {
				r.idle(15 * time.Second)
			}
			r.checkMemoryAndDisk()
			r.write(line, key, value)
			return
		}
		r.idle(10 * time.Second)
	}
	r.want[key] = value
	maps.DeleteFunc(r.want, func(_, value string) bool { return value == "" })
	r.checkValues(r.node, "the node")
}

// idle lets time pass on a single node, which then folds, trims and sweeps.
func (r *faultyRun) idle(d time.Duration) {
	if postgres == nil {
		time.Sleep(d)
	}
}

// tidy gives the upkeep time to meet the fault, and if it does, time to get over it.
func (r *faultyRun) tidy() {
	r.t.Helper()
	for range 15 {
		r.idle(time.Second)
		if r.takeStruck() {
			r.checkMemoryAndDisk()
			if r.fault.err != nil && r.fault.lasts == 0 && time.Now().Before(r.expiry) {
				r.checkRoom()
			}
			r.idle(80 * time.Second)
		}
	}
}

func (r *faultyRun) checkValues(n *node, where string) {
	r.t.Helper()
	listed, read := map[string]string{}, map[string]string{}
	key := control.Key{Tenant: route.DefaultTenant, Namespace: "t"}
	for _, e := range must(n.KV.List(r.t.Context(), key))(r.t).Entries {
		listed[e.Key] = string(e.Value)
	}
	for _, key.Name = range []string{"kept", "count", "deleted", "expired"} {
		if e, err := n.KV.Get(r.t.Context(), key); !errors.Is(err, control.ErrNotFound) {
			read[key.Name] = string(must(e, err)(r.t).Value)
		}
	}
	if !maps.Equal(listed, r.want) || !maps.Equal(read, r.want) {
		r.t.Fatalf("%s lists %.9v and reads %.9v; want %.9v", where, listed, read, r.want)
	}
}

// checkMemoryAndDisk checks the node, and one that starts from what is on its disk at this moment.
func (r *faultyRun) checkMemoryAndDisk() {
	r.t.Helper()
	r.checkValues(r.node, "the node")
	if postgres != nil {
		return
	}
	var disk bytes.Buffer
	check(r.t, r.Store.Backup(r.t.Context(), &disk))
	dir := r.t.TempDir()
	check(r.t, os.WriteFile(filepath.Join(dir, "txco.db"), disk.Bytes(), 0o600))
	restarted := open(r.t, func(o *control.Options) { o.DataDir = dir })
	defer restarted.close()
	r.checkValues(restarted, "its disk")
}

// checkRoom checks, to the byte, what is left of the tenant's cap.
func (r *faultyRun) checkRoom() {
	r.t.Helper()
	const overhead = len("t") + 32
	room := faultyCap - overhead - len(`rest""`)
	for key, value := range r.want {
		room -= overhead + len(key) + len(value)
	}
	c := r.connect()
	if reply, err := c.try(setLine("rest", room+1, 0)); !strings.Contains(reply, "kv is full") {
		r.t.Errorf("a byte over the cap gave %s, %v", reply, err)
	}
	c.expect(setLine("rest", room, 0), `{}`)
	c.expect(`{"delete":"rest"}`, `{}`)
}

func filler(size int) string { return `"` + strings.Repeat("x", size) + `"` }

func setLine(key string, size, ttl int) string {
	return fmt.Sprintf(`{"set":%q,"v":%s,"ttl":%d}`, key, filler(size), ttl)
}

// play makes every kind of transaction, and returns their steps.
func (r *faultyRun) play() []string {
	r.write(setLine("kept", 100, 0), "kept", filler(100))
	r.write(setLine("deleted", 200, 0), "deleted", filler(200))
	if postgres == nil {
		r.write(setLine("expired", 300, 200), "expired", filler(300))
		r.expiry = must(r.KV.Get(r.t.Context(), control.Key{Tenant: route.DefaultTenant, Namespace: "t", Name: "expired"}))(r.t).Expires
	}
	r.tidy()
	r.write(`{"delete":"deleted"}`, "deleted", "")
	r.write(`{"incr":"count"}`, "count", "1")
	r.tidy()
	delete(r.want, "expired")
	r.idle(time.Until(r.expiry))
	r.tidy()
	r.checkValues(r.node, "the node")

	r.mu.Lock()
	steps := r.steps
	r.target = -1
	r.mu.Unlock()
	r.checkRoom()
	r.write(setLine("expired", 5, 0), "expired", filler(5))
	r.close()
	r.node = open(r.t, r.options)
	r.checkValues(r.node, "a restart")
	r.checkRoom()
	return steps
}

func TestEachStepOfTheStoreFailsInTurn(t *testing.T) {
	faults, run := map[string]fault{"full": {diskFull(t), time.Second}, "io": {err: syscall.EIO}, "hang": {}}, withFakeClock
	kinds := []string{"INSERT INTO journal", "INSERT INTO kv ", "DELETE FROM kv WHERE tenant", "DELETE FROM journal", "RETURNING", "kv_sizes", "committed"}
	if postgres != nil {
		faults, run = map[string]fault{"io": {err: syscall.EIO}}, func(t *testing.T, test func(*testing.T)) { test(t) }
		kinds = []string{"INSERT INTO kv ", "DELETE FROM kv", "kv_growth", "committed"}
	}
	var steps []string
	run(t, func(t *testing.T) { steps = openFaulty(t, -1, fault{}).play() })
	for _, kind := range kinds {
		if !strings.Contains(strings.Join(steps, "\n"), kind) {
			t.Fatalf("no step has %q, among %q", kind, steps)
		}
	}
	for name, fault := range faults {
		for i, step := range steps {
			t.Run(fmt.Sprintf("%s/%d %.19s", name, i, step), func(t *testing.T) {
				t.Parallel()
				run(t, func(t *testing.T) {
					if len(openFaulty(t, i, fault).play()) <= i {
						t.Error("the step was not reached")
					}
				})
			})
		}
	}
}

// A fleet keeps real time, so these cases wait for their first sweep together.
func TestEachStepOfAFleetsSweepFailsInTurn(t *testing.T) {
	if postgres == nil {
		t.Skip("a single node's sweep is among all of its steps")
	}
	t.Parallel()
	steps, runs := []string{"RETURNING", "kv_growth", "commit", "committed"}, []*faultyRun{}
	for i := range steps {
		r := openFaulty(t, -1, fault{err: syscall.EIO})
		r.connect().expect(setLine("expired", 300, 1), `{}`)
		r.mu.Lock()
		r.target = len(r.steps) + i
		r.mu.Unlock()
		runs = append(runs, r)
	}
	for i, r := range runs {
		until(t, "the sweep", r.takeStruck)
		r.checkValues(r.node, "the node")
		if steps[i] != "committed" {
			r.want["expired"] = filler(300) // which still takes its room
		}
		r.checkRoom()
		r.close()
		if step := r.steps[r.target]; !strings.Contains(step, steps[i]) {
			t.Errorf("the fault struck %q", step)
		}
	}
}

func TestAFleetsCommitThatHangsRefusesLaterWrites(t *testing.T) {
	if postgres == nil {
		t.Skip("a single node's hangs are among all of its steps")
	}
	t.Parallel()
	told, answered := new(errlog.Log), make(chan struct{})
	hang, release := context.WithCancel(t.Context())
	n := open(t, func(o *control.Options) {
		o.Errors, o.Faults = told, func(step string) error {
			if step == "commit" && isKVWrite() {
				<-hang.Done()
			}
			return nil
		}
	})
	n.push(kvRules("t"))
	waiting := n.connect()
	go func() {
		defer close(answered)
		_, _ = waiting.try(`{"set":"a","v":1}`) // whose op may time out first
	}()
	until(t, "the tenant to be told", func() bool { return len(told.Recent(route.DefaultTenant)) > 0 })
	c := n.connect()
	c.expect(`{"get":"a"}`, `{}`)
	c.expect(`{"set":"b","v":1}`, `{"failed":"the store is unavailable: a commit has not ended within 3s; check the store's disk"}`)
	release()
	<-answered
	c.expect(`{"get":"a"}`, `{"v":1}`)
}
