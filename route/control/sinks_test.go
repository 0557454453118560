package control_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/egress"
	"github.com/txco/txco/route/errlog"
)

// service is what a sink posts lists of numbers to.
type service struct {
	*httptest.Server

	mu       sync.Mutex
	status   func(batch []int) int
	accepted []int
	bodies   map[string]string // by idempotency key
	keys     []string          // of each request
}

func newService(t *testing.T) *service {
	s := &service{bodies: map[string]string{}}
	s.answer(always(http.StatusOK))
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch []int
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &batch) != nil {
			return // the node has left
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		key, status := r.Header.Get("Idempotency-Key"), s.status(batch)
		if earlier, repeated := s.bodies[key]; repeated && earlier != string(body) {
			t.Errorf("%s had the key of %s", body, earlier)
		}
		s.bodies[key], s.keys = string(body), append(s.keys, key)
		if status == http.StatusOK {
			s.accepted = append(s.accepted, batch...)
		}
		w.WriteHeader(status)
		fmt.Fprint(w, "it was sent ", r.Header.Get("Authorization"))
	}))
	t.Cleanup(s.Close)
	return s
}

func always(status int) func([]int) int { return func([]int) int { return status } }

func refusing(bad func(int) bool) func([]int) int {
	return func(batch []int) int {
		if slices.ContainsFunc(batch, bad) {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	}
}

func (s *service) answer(status func([]int) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.status = status
}

// take returns what has been accepted since it was last called, as JSON.
func (s *service) take() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	text, _ := json.Marshal(append([]int{}, s.accepted...))
	s.accepted = nil
	return string(text)
}

// sinkNode is a node with a client, whose records the sink out posts to a service.
type sinkNode struct {
	*node
	client
	*service
	t      *testing.T
	errors errlog.Log
}

var sinkOut = control.SinkName{Tenant: route.DefaultTenant, Name: "out"}

func openSink(t *testing.T, adjust ...func(*control.Options)) *sinkNode {
	t.Parallel()
	n := &sinkNode{service: newService(t), t: t}
	n.node = open(t, append(adjust, n.configure)...)
	check(t, n.declare(`stream = "s"`))
	n.client = n.connect()
	return n
}

func (n *sinkNode) configure(o *control.Options) {
	o.Egress, o.Errors, o.SecretKey = must(egress.New(egress.Options{Loopback: true}))(n.t), &n.errors, testKey
}

// declare pushes the rules with a sink that has some options, or with no sink.
func (n *sinkNode) declare(options string) error {
	rules := slices.Clone(appendRules)
	if options != "" {
		rules = append(rules, fmt.Sprintf(`SINK out WITH %s EXEC %q`, options, n.URL))
	}
	_, err := n.Stacks.Push(n.t.Context(), route.DefaultTenant, scopes(rules...).sources())
	return err
}

func (n *sinkNode) sinks() []control.Sink {
	return must(n.Sinks.List(n.t.Context(), route.DefaultTenant))(n.t)
}

func (n *sinkNode) await(what string, done func(control.Sink) bool) (sink control.Sink) {
	n.t.Helper()
	eventually(n.t, what, func() bool {
		sink = n.sinks()[0]
		return done(sink)
	})
	return sink
}

func (n *sinkNode) awaitFailure() control.Sink {
	n.t.Helper()
	return n.await("the sink failed", func(s control.Sink) bool { return s.State == control.SinkFailing })
}

// expectDelivered waits until the sink is done, but for so many records that it has set aside.
func (n *sinkNode) expectDelivered(want string, rejected int64) {
	n.t.Helper()
	n.await("the sink caught up", func(s control.Sink) bool { return s.Pending == 0 && s.Rejected == rejected && s.Error == "" })
	if got := n.take(); got != want {
		n.t.Fatalf("the service got %.300s, want %.300s", got, want)
	}
}

func TestASinkRetriesTheSameBatch(t *testing.T) {
	n := openSink(t)
	n.answer(always(http.StatusNotFound))
	n.append(numbers(1, 2))
	if s := n.awaitFailure(); s.Pending != 2 || s.Oldest.IsZero() || !strings.Contains(s.Error, "404") {
		t.Errorf("the sink is %+v", s)
	}
	n.append(numbers(3, 1200))
	n.answer(always(http.StatusOK))
	n.expectDelivered(numbers(1, 1200), 0)
	if keys := slices.Compact(n.keys); len(keys) != 4 || n.bodies[keys[0]] != numbers(1, 2) || n.bodies[keys[1]] != numbers(3, 502) {
		t.Errorf("the batches were %.20q", n.bodies)
	}
	if !slices.ContainsFunc(n.errors.Recent(""), func(e errlog.Entry) bool { return e.Kind == errlog.Sink && strings.Contains(e.Cause, "404") }) {
		t.Errorf("the errors are %+v", n.errors.Recent(""))
	}
}

func TestARefusedRecordHoldsUpNoOther(t *testing.T) {
	n := openSink(t)
	n.answer(refusing(func(n int) bool { return n < 0 }))
	n.append(`[1, -2, 3, 4, -5, -6, 7, 8]`)
	n.expectDelivered(`[1,3,4,7,8]`, 3)
	rejected := must(n.Sinks.Rejected(t.Context(), sinkOut, 2))(t)
	if len(rejected) != 2 || rejected[0].Position != 5 || string(rejected[0].Value) != "-5" || !strings.Contains(rejected[0].Answer, "422") {
		t.Errorf("those set aside are %+v", rejected)
	}
	if err := n.declare(""); !errors.Is(err, control.ErrConflict) || !strings.Contains(err.Error(), "txco sinks retry out") {
		t.Errorf("removing the sink gave %v", err)
	}

	n.answer(refusing(func(n int) bool { return n == -5 }))
	must(n.Sinks.Retry(t.Context(), sinkOut))(t)
	n.expectDelivered(`[-2,-6]`, 1)
	if skipped := must(n.Sinks.Skip(t.Context(), sinkOut))(t); skipped.Skipped != 1 || skipped.Rejected != 0 {
		t.Errorf("a skip gave %+v", skipped)
	}
}

func TestASinkStopsSettingAsideAfterAHundred(t *testing.T) {
	n := openSink(t)
	n.answer(always(http.StatusBadRequest))
	n.append(numbers(1, 150))
	if s := n.awaitFailure(); s.Rejected != 100 || s.Pending != 50 || !strings.Contains(s.Error, "100 records in a row") {
		t.Errorf("the sink is %+v", s)
	}
	n.answer(always(http.StatusOK))
	n.await("the sink caught up", func(s control.Sink) bool { return s.Pending == 0 })
	if got := n.take(); !strings.HasSuffix(got, numbers(101, 150)[1:]) {
		t.Errorf("the service got %s", got)
	}
}

func TestALaterRecordShowsThatTheFaultIsTheRecords(t *testing.T) {
	n := openSink(t)
	n.answer(refusing(func(n int) bool { return n <= 110 }))
	n.append(numbers(1, 112))
	n.await("the sink caught up", func(s control.Sink) bool { return s.Pending == 0 && s.Rejected == 110 })
	if got := n.take(); !strings.HasSuffix(got, "111,112]") {
		t.Errorf("the service got %s", got)
	}
}

func TestNoChangeLosesWhatASinkLacks(t *testing.T) {
	n := openSink(t)
	ctx := t.Context()
	check(t, n.declare(""))
	n.append(numbers(1, 3))
	n.answer(always(http.StatusServiceUnavailable))
	check(t, n.declare(`stream = "s", batch = 2`)) // and a new sink begins with the oldest record
	n.awaitFailure()
	_, rollback := n.Stacks.Activate(ctx, own("t"), 2)
	for change, err := range map[string]error{
		"removing it": n.declare(""), "another stream": n.declare(`stream = "other"`), "a rollback": rollback,
		"deleting the stack": n.Stacks.Delete(ctx, own("t")), "deleting the stream": n.Streams.Delete(ctx, streamS),
	} {
		if !errors.Is(err, control.ErrConflict) || !strings.Contains(err.Error(), "txco sinks skip out") {
			t.Errorf("%s gave %v", change, err)
		}
	}
	check(t, n.declare(`stream = "s", batch = 3`))
	must(n.Stacks.Deactivate(ctx, own("t")))(t)
	n.answer(always(http.StatusOK))
	n.expectDelivered(numbers(1, 3), 0)
	check(t, n.Stacks.Delete(ctx, own("t")))
	if left := n.sinks(); len(left) > 0 {
		t.Errorf("%+v is left", left)
	}
}

func TestASinkThatIsKeptRetiresOnceItHasCaughtUp(t *testing.T) {
	n := openSink(t)
	n.answer(always(http.StatusServiceUnavailable))
	n.append(numbers(1, 3))
	must(n.Stacks.KeepingSinks().Push(t.Context(), route.DefaultTenant, scopes(appendRules...).sources()))(t)
	n.append(numbers(4, 5))
	n.answer(always(http.StatusOK))
	eventually(t, "the sink was gone", func() bool { return len(n.sinks()) == 0 })
	if got := n.take(); got != numbers(1, 3) {
		t.Errorf("the service got %s", got)
	}
}

func TestPausingSkippingAndRewinding(t *testing.T) {
	n := openSink(t)
	ctx := t.Context()
	n.append(numbers(1, 3))
	n.expectDelivered(numbers(1, 3), 0)
	must(n.Sinks.Pause(ctx, sinkOut, true))(t)
	n.append(numbers(4, 5))
	if skipped := must(n.Sinks.Skip(ctx, sinkOut))(t); skipped.Skipped != 2 || skipped.State != control.SinkPaused {
		t.Errorf("a skip gave %+v", skipped)
	}
	must(n.Sinks.Pause(ctx, sinkOut, false))(t)
	n.append(numbers(6, 6))
	n.expectDelivered(numbers(6, 6), 0)

	for to, want := range map[control.RewindTo]string{{Position: 6}: numbers(6, 6), {Position: 2}: numbers(2, 6), {Time: time.Now().Add(-time.Hour)}: numbers(1, 6)} {
		keys := len(n.bodies)
		must(n.Sinks.Rewind(ctx, sinkOut, to))(t)
		if n.expectDelivered(want, 0); len(n.bodies) == keys {
			t.Errorf("what follows %+v looks like a repeat", to)
		}
	}
	wantError(n.Sinks.Rewind(ctx, sinkOut, control.RewindTo{Position: 8}))(t, control.ErrInvalid)
}

func TestASinkRestsWhileItsTenantIsSuspended(t *testing.T) {
	n := openSink(t)
	suspend := func(on bool) {
		must(n.Tenants.Update(t.Context(), route.DefaultTenant, func(t *control.Tenant) { t.Suspended = on }))(t)
	}
	must(n.Sinks.Pause(t.Context(), sinkOut, true))(t)
	n.append(numbers(1, 3))
	suspend(true)
	if s := must(n.Sinks.Pause(t.Context(), sinkOut, false))(t); s.State != control.SinkSuspended || s.Pending != 3 {
		t.Errorf("the sink is %+v", s)
	}
	suspend(false)
	n.expectDelivered(numbers(1, 3), 0)
}

func TestOnlyWhatEverySinkHasMakesRoom(t *testing.T) {
	n := openSink(t, func(o *control.Options) { o.MaxStreamBytes, o.StreamRetention = 100_000, time.Millisecond })
	n.answer(always(http.StatusUnauthorized))
	last, reply := 0, "{}"
	for ; reply == "{}" && last < 100_000; last += 1000 {
		reply = must(n.try(numbers(last+1, last+1000)))(t)
	}
	if last -= 1000; !strings.Contains(reply, "txco sinks") || n.stream().Records != int64(last) {
		t.Fatalf("after %d records came %s, and the stream is %+v", last, reply, n.stream())
	}
	n.answer(always(http.StatusOK))
	n.expectDelivered(numbers(1, last), 0)
	for end := 4 * last; last < end; last += 1000 {
		n.append(numbers(last+1, last+1000))
		n.expectDelivered(numbers(last+1, last+1000), 0)
	}
	wantError(n.Sinks.Rewind(t.Context(), sinkOut, control.RewindTo{Position: 1}))(t, control.ErrInvalid)
	eventually(t, "the records expired", func() bool { return n.stream().Records == 0 })
}

func TestASinksSecretIsReadAgainAndNeverShown(t *testing.T) {
	n := openSink(t)
	n.answer(always(http.StatusUnauthorized))
	check(t, n.declare(`stream = "s", secrets.headers.Authorization.secret = "KEY"`))
	n.append(numbers(1, 1))
	n.await("the sink lacked its secret", func(s control.Sink) bool { return strings.Contains(s.Error, "txco secrets set") })
	check(t, n.Secrets.Set(t.Context(), control.Secret{Tenant: route.DefaultTenant, Name: "KEY"}, []byte("hunter2")))
	s := n.await("the sink used its secret", func(s control.Sink) bool { return strings.Contains(s.Error, "401") })
	n.answer(always(http.StatusBadRequest))
	n.await("the record was set aside", func(s control.Sink) bool { return s.Rejected == 1 })
	rejected := must(n.Sinks.Rejected(t.Context(), sinkOut, 0))(t)
	if told := fmt.Sprint(s, rejected[0].Answer, n.errors.Recent("")); strings.Contains(told, "hunter2") || !strings.Contains(told, "it was sent [REDACTED]") {
		t.Errorf("the tenant is told %s", told)
	}
}

func TestASinkKeepsToTheEgressPolicy(t *testing.T) {
	n := &sinkNode{service: newService(t), t: t}
	n.node = open(t)
	check(t, n.declare(`stream = "s"`))
	n.connect().append(numbers(1, 1))
	if s := n.awaitFailure(); !strings.Contains(s.Error, "--egress-allow-cidrs") || n.take() != "[]" {
		t.Errorf("the sink is %+v", s)
	}
}

func TestASinkGoesOnFromItsPositionAfterARestart(t *testing.T) {
	dir := t.TempDir()
	inDir := func(o *control.Options) { o.DataDir = dir }
	n := openSink(t, inDir)
	n.append(numbers(1, 3))
	n.expectDelivered(numbers(1, 3), 0)
	n.answer(always(http.StatusBadGateway))
	n.append(numbers(4, 5))
	n.awaitFailure()
	n.append(numbers(6, 6))
	n.close()
	n.answer(always(http.StatusOK))
	n.node = open(t, inDir, n.configure)
	n.expectDelivered(numbers(4, 6), 0)
	if keys := slices.Compact(n.keys); len(keys) != 3 {
		t.Errorf("the batches were %q", n.bodies)
	}
}
