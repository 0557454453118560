package listener

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/txco/txco/listener/tcp"
	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/errlog"
	"github.com/txco/txco/route/processor"
)

// gatedNode is a node whose commits of kv the test ends, and which notes all that it tells the outside.
type gatedNode struct {
	*node
	errors  errlog.Log
	commits chan chan error // each that has begun, for its outcome
	told    lockedBuffer    // other than through a client's socket
}

func startGated(t *testing.T, s setup) *gatedNode {
	n, tune := &gatedNode{commits: make(chan chan error, 100)}, s.tune
	s.tune = func(o *Options, r *control.Options) {
		r.Errors, r.Faults, r.Transport = &n.errors, func(step string) error { return n.commit(t.Context(), step) }, n
		o.Dial = func(context.Context, processor.Destination) (net.Conn, error) {
			fmt.Fprint(&n.told, "dial")
			return nil, syscall.ECONNREFUSED
		}
		if tune != nil {
			tune(o, r)
		}
	}
	n.node = start(t, s)
	return n
}

func (n *gatedNode) commit(ctx context.Context, step string) error {
	if step != "commit" || !bytes.Contains(debug.Stack(), []byte("journal.(*Journal).write(")) ||
		bytes.Contains(debug.Stack(), []byte("RetractJournal")) {
		return nil
	}
	outcome := make(chan error)
	n.commits <- outcome
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (n *gatedNode) RoundTrip(r *http.Request) (*http.Response, error) {
	fmt.Fprint(&n.told, r.URL.Host)
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

// expectUnsaved checks that a connection is reset without a word, and that its tenant is told.
func (n *gatedNode) expectUnsaved(c *client) {
	n.t.Helper()
	c.expectReset()
	n.closed(reasonStore)
	if !slices.ContainsFunc(n.errors.Recent(""), func(e errlog.Entry) bool { return e.Kind == errlog.Store || e.Cause == closeCauses[reasonStore] }) {
		n.t.Errorf("the errors are %+v", n.errors.Recent(""))
	}
}

func setOn(when string) string {
	return `WHEN ` + when + ` WITH namespace = "n", key = "k", value = "new" EXEC "txco://kv/set"`
}

const (
	isLine, isConnect, isTimer, isClose = `@tcp.phase == "line"`, `@tcp.phase == "connect"`, `@tcp.phase == "timer"`, `@tcp.phase == "close"`

	rawRule = `WHEN ` + isConnect + ` EMIT @tcp.res.raw = true`
)

func ackOn(when string) string { return `WHEN ` + when + ` EMIT @tcp.res.send = "ack"` }

// emitAndSay is a handler that answers its client once an event has been run.
func emitAndSay(ctx context.Context, rc tcp.RoutedConn) error {
	_, err := rc.Emit(ctx, tcp.Event{KeepOpen: true})
	if err == nil {
		_, err = io.WriteString(rc.Conn, "ack")
	}
	return err
}

func TestNothingTellsOfAWriteBeforeItIsOnDisk(t *testing.T) {
	wantsClose, onEmit := onConnect(`@tcp.res.events = ["close"]`), []string{setOn(`@src == "custom"`)}
	for name, way := range map[string]struct {
		setup
		boot       []string
		heard      string // by the client, which sends a line
		staysOpen  bool   // whether the client waits for that before it finishes sending
		told, sent string // to a server, and to a topic
	}{
		"a reply":        {setup: setup{rules: []string{setOn(isLine), ackOn(isLine)}}, heard: "ack", staysOpen: true},
		"a last reply":   {setup: setup{rules: []string{setOn(isLine), ackOn(isLine)}}, heard: "ack"},
		"an orderly end": {setup: setup{rules: []string{rawRule, setOn(isLine)}}},
		"a hang-up":      {setup: setup{rules: []string{rawRule, setOn(isLine), `WHEN ` + isLine + ` EMIT @tcp.res.action = "close"`}}},
		"a greeting":     {setup: setup{rules: []string{rawRule, setOn(isConnect), ackOn(isConnect)}}, heard: "ack"},
		"a boot refusal": {boot: []string{setOn(`true`), `EMIT @tcp.res.send = "ack", @tcp.res.action = "close"`}, heard: "ack"},
		"a farewell":     {setup: setup{rules: []string{rawRule, wantsClose, setOn(isClose), ackOn(isClose)}}, heard: "ack"},
		"a close event":  {setup: setup{rules: []string{rawRule, wantsClose, setOn(isLine), `WHEN ` + isClose + ` EXEC "http://hook.test/"`}}, told: "hook.test"},
		"a timer's reply": {
			setup: setup{rules: []string{rawRule, `WHEN ` + isLine + ` EMIT @tcp.res.timer.t = "10ms"`, setOn(isTimer), ackOn(isTimer)}},
			heard: "ack", staysOpen: true,
		},
		"the go-ahead for TLS": {
			setup: setup{options: ";self-signed;starttls", rules: []string{setOn(isLine), `WHEN ` + isLine + ` EMIT @tcp.res.send = "ack", @tcp.res.action = "starttls"`}},
			heard: "ack", staysOpen: true,
		},
		"an HTTP op": {setup: setup{rules: []string{rawRule, setOn(isLine), `WHEN ` + isLine + ` EXEC "http://hook.test/"`}}, told: "hook.test"},
		"a message":  {setup: setup{rules: []string{joinRule, setOn(isLine), relayRule}}, sent: "x\n"},
		"a relay's dial": {
			setup: setup{options: ";handler=forward", rules: []string{setOn(`@forward.phase == "open"`), `EMIT @forward.res.to = "127.0.0.1:1"`}},
			told:  "dial",
		},
		"Emit's return": {setup: setup{rules: onEmit, custom: emitAndSay}, heard: "ack"},
		"a handler's Close": {setup: setup{rules: onEmit, custom: func(ctx context.Context, rc tcp.RoutedConn) error {
			_, _ = rc.Receive() // since a socket that is closed with unread input is reset anyway
			_ = emitAndSay(ctx, rc)
			return rc.Conn.Close()
		}}, heard: "ack"},
	} {
		for _, outcome := range []error{nil, syscall.EIO} {
			t.Run(fmt.Sprint(name, "/", outcome), func(t *testing.T) {
				n := startGated(t, way.setup)
				if way.boot != nil {
					n.push("_sys/boot", way.boot...)
				}
				c, member := n.dial(), (*client)(nil)
				if way.sent != "" {
					c.expect("hello\n")
					member = n.dial().expect("hello\n")
				}
				c.send("x\n")
				if !way.staysOpen {
					c.finishSending()
				}
				await(t, n.commits) <- outcome

				told, sent := "", ""
				if outcome != nil {
					n.expectUnsaved(c)
				} else {
					told, sent = way.told, way.sent
					c.expect(way.heard)
					_ = c.socket.CloseWrite() // which it may have done
					n.awaitLog("connection closed", 0)
				}
				if member != nil {
					member.finishSending().expectLast(sent)
				}
				if got := n.told.String(); got != told {
					t.Errorf("the node told %q, want %q", got, told)
				}
			})
		}
	}
}

var readerRules = []string{
	onConnect(`@tcp.res.raw = true`),
	setOn(`@client.text == "set"`),
	`RULE get WHEN @client.text == "get" WITH namespace = "n", key = "k" EXEC "txco://kv/get"
	RULE mget WHEN @client.text == "mget" WITH namespace = "n", items = ["other", "k"] EXEC "txco://kv/mget"
	RULE list WHEN @client.text == "list" WITH namespace = "n" EXEC "txco://kv/list"
	RULE cas WHEN @client.text == "cas" WITH namespace = "n", key = "k", value = 1 EXEC "txco://kv/cas"
	RULE incr WHEN @client.text == "incr" WITH namespace = "n", key = "k" EXEC "txco://kv/incr"
	RULE other WHEN @client.text == "other" WITH namespace = "n", key = "other" EXEC "txco://kv/get"`,
	`WHEN exists @error EMIT .failed = true`,
	`WHEN ` + isLine + ` EMIT @tcp.res.send = f"{@client.text};"`,
}

// run sends a line on a new connection, and returns when its run has ended.
func (n *gatedNode) run(line string) *client {
	traces, stop := n.router.Watch(route.WatchOptions{})
	defer stop()
	c := n.dial().send(line + "\n")
	for {
		if await(n.t, traces).Line == line+"\n" {
			return c
		}
	}
}

func onDisk(t *testing.T) func(*Options, *control.Options) {
	return func(_ *Options, r *control.Options) { r.DataDir = t.TempDir() }
}

func TestWhoeverReadsAWriteWaitsForItAndNobodyElse(t *testing.T) {
	for _, outcome := range []error{nil, syscall.EIO} {
		n := startGated(t, setup{rules: readerRules, tune: onDisk(t)})
		waiting := map[string]*client{"set": n.run("set")}
		commit := await(t, n.commits)
		for _, op := range []string{"get", "mget", "list", "cas", "incr"} { // of which the last two change nothing
			waiting[op] = n.run(op)
		}
		bystander := n.dial().send("other\nping\n").expect("other;ping;")

		key := control.Key{Tenant: route.DefaultTenant, Namespace: "n", Name: "k"}
		for name, read := range map[string]func(context.Context) (any, error){
			"get": func(ctx context.Context) (any, error) { return n.control.KV.Get(ctx, key) },
			"list": func(ctx context.Context) (any, error) {
				return n.control.KV.List(ctx, control.Key{Tenant: key.Tenant, Namespace: "n"})
			},
		} {
			ctx, cancel := context.WithTimeout(t.Context(), brief)
			if got, err := read(ctx); ctx.Err() == nil || err == nil {
				t.Errorf("the API's %s gave %s, %v", name, got, err)
			}
			cancel()
		}

		commit <- outcome
		for op, c := range waiting {
			if outcome == nil {
				c.expect(op + ";")
			} else {
				n.expectUnsaved(c)
			}
		}
		bystander.send("ping\n").expect("ping;")
		if _, err := n.control.KV.Get(t.Context(), key); (err == nil) != (outcome == nil) {
			t.Errorf("after a commit that gave %v, the key gives %v", outcome, err)
		}
	}
}

func TestAFailedCommitTakesOnlyTheRepliesFromItsWriteOn(t *testing.T) {
	n := startGated(t, setup{rules: readerRules})
	c := n.dial().send("set\n")
	await(t, n.commits) <- nil
	c.expect("set;").send("set\nping\n")
	failing := await(t, n.commits)
	later := n.run("set") // whose write may rest on the one that fails
	failing <- syscall.EIO
	n.expectUnsaved(c)
	n.expectUnsaved(later)

	c = n.dial().send("set\n")
	await(t, n.commits) <- nil
	c.expect("set;")
}

func TestAConnectionThatEndsBeforeItsCommitIsReset(t *testing.T) {
	short := func(o *Options, _ *control.Options) { o.RespTimeout, o.DrainTimeout = 5*brief, 0 }
	silent, onEmit := []string{rawRule, setOn(isLine)}, []string{setOn(`@src == "custom"`)}
	shutDown := func(n *gatedNode, _ *client) { n.shutDown() }
	for name, tt := range map[string]struct {
		setup
		then func(*gatedNode, *client)
	}{
		"at its timeout":     {setup: setup{rules: silent}},
		"with an op to come": {setup: setup{rules: append(silent, `WHEN `+isLine+` EXEC "http://hook.test/"`)}},
		"by its client":      {setup{rules: silent}, func(_ *gatedNode, c *client) { c.finishSending() }},
		"by a shutdown":      {setup{rules: silent}, shutDown},
		"in Emit, by a shutdown": {setup{rules: onEmit, custom: func(ctx context.Context, rc tcp.RoutedConn) error {
			_, _ = rc.Receive()
			_ = emitAndSay(ctx, rc)
			return nil
		}}, shutDown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tt.tune = short
			n := startGated(t, tt.setup)
			c := n.dial().send("x\n")
			await(t, n.commits)
			if tt.then != nil {
				tt.then(n, c)
			}
			n.expectUnsaved(c)
			if told := n.told.String(); told != "" {
				t.Errorf("the node told %q", told)
			}
		})
	}
}

func TestATraceWaitsForTheWritesOfItsRun(t *testing.T) {
	n := startGated(t, setup{rules: readerRules})
	c := n.dial().send("ping\n")
	c.expect("ping;")
	traces, stop := n.control.Router.Watch(route.WatchOptions{})
	defer stop()
	for _, outcome := range []error{nil, syscall.EIO} {
		c.send("set\n")
		trace, commit := await(t, traces), await(t, n.commits)
		impatient, cancel := context.WithCancel(t.Context())
		cancel()
		if early := trace.Durable(impatient); len(early.Scopes) > 0 {
			t.Errorf("before its commit, the trace is %+v", early)
		}
		commit <- outcome
		if shown := trace.Durable(t.Context()); len(shown.Scopes) > 0 != (outcome == nil) {
			t.Errorf("after a commit that gave %v, the trace is %+v", outcome, shown)
		}
	}
}

func TestAClientThatStallsIsNotTakenForAFailingDisk(t *testing.T) {
	t.Parallel()
	n := startGated(t, setup{
		rules: []string{greetRule, setOn(isLine), `WHEN ` + isLine + ` EMIT @tcp.res.send = &repeat("x", 100000)`},
		tune:  func(o *Options, _ *control.Options) { o.RespTimeout = 3 * time.Second },
	})
	c := n.dial().expect("hello\n")
	served := n.server.roster.list()[0]
	check(t, errors.Join(c.socket.SetReadBuffer(1), served.stream.socket.(*net.TCPConn).SetWriteBuffer(1)))
	c.send("a\n")
	first := await(t, n.commits)
	for c.send("b\n"); served.session().Messages() < 2; {
		time.Sleep(time.Millisecond)
	}
	close(first) // whose reply blocks, while the second commit ends
	close(await(t, n.commits))
	n.closed(reasonStalled)
}
