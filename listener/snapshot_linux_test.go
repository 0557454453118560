package listener

import (
	"bytes"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// sampleRules leave a connection with something in every layer of its snapshot, and then show it.
var sampleRules = []string{
	onConnect(`@tcp.res.frame = {start: x"ff", until: "<\n"}, @tcp.res.state = {n: 41, bytes: x"00ff80", text: "<é&>"}, ` +
		`@tcp.res.join = "news", @tcp.res.timer.bell = "1h", @tcp.res.idle = "1h", @tcp.res.send = "hello\n"`),
	`WHEN @tcp.phase == "timer" EMIT @tcp.res.send = f"{@tcp.timer}\n"`,
	`WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"{@client.ip} {@tcp.tls.sni} {@tcp.state.n} {&hex(@tcp.state.bytes)} {@tcp.state.text} {@client.body}\n"`,
}

// newSocket returns both ends of a connection that no Server has accepted.
func (n *node) newSocket() (*net.TCPConn, *client) {
	door := must(net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer door.Close()
	c := (&node{t: n.t, addr: door.Addr().String()}).dial()
	return must(door.AcceptTCP()), c
}

// adoptText gives a Server a snapshot with a new socket, and returns that socket's client.
func (n *node) adoptText(snapshot []byte) *client {
	socket, c := n.newSocket()
	n.server.Adopt([]Moving{{Snapshot: snapshot, Sockets: []*net.TCPConn{socket}}})
	n.server.Proceed()
	return c
}

// sample returns a snapshot that every later release must read. None is to be changed: a new version adds its own.
func sample(name string) []byte {
	return must(os.ReadFile(filepath.Join("testdata", "snapshots", name+".json")))
}

func TestTheSampleSnapshotsGoOn(t *testing.T) {
	const facts = "192.0.2.1 shop.example 41 00ff80 <é&> "
	n := start(t, setup{rules: sampleRules})
	n.adoptText(sample("1-framed")).expect("bell\n").send("b<\n").finishSending().expectLast(facts + "/2FiPAo=\n")
	n.closed(reasonEOF).want(t, fields{"conn": "6f614ca35fd14821", "client": "192.0.2.1:40000", "bytes_in": 10})
	n.adoptText(sample("1-overrun")).expect("queued\n").send("\n").finishSending().expectLast(facts + "Ygo=\n")
	n.adoptText(sample("1-dismissed")).expectLast("queued\n")
}

func TestTheSamplesOfInputThatCameLateGoOn(t *testing.T) {
	n := start(t, setup{rules: sampleRules})
	n.adoptText(sample("1-arrived")).expect("bell\n192.0.2.1 shop.example 41 00ff80 <é&> /2FiPAo=\n").finishSending().expectLast("")
	n.closed(reasonEOF).want(t, fields{"bytes_in": 10})
	n.adoptText(sample("1-deaf"))
	n.closed(reasonStalled).want(t, fields{"bytes_in": 10, "bytes_out": 54})
}

func TestTheSampleWithDurationsAsTextGoesOn(t *testing.T) {
	n := start(t, setup{rules: sampleRules})
	n.adoptText(sample("1-durations")).expect("bell\n192.0.2.1 shop.example 41 00ff80 <é&> /2FiPAo=\n").finishSending().expectLast("")
}

// A Router may have yet to compile the connections' stack, which can take seconds.
func TestPausesAreMeasuredBeforeTheRouterIsAsked(t *testing.T) {
	n := start(t, setup{rules: []string{onConnect(`@tcp.res.frame = {quiet: "100ms"}, @tcp.res.send = "hello\n"`),
		`WHEN @tcp.phase == "line" EMIT @tcp.res.send = f"{@client.text}\n"`}})
	c := n.dial().expect("hello\n")
	moving := n.leave()
	next := must(Listen(n.server.opts))
	next.opts.Router = nil
	next.Adopt(moving)
	c.send("a")
	sleepInSteps(8 * brief)
	c.send("b")
	next.opts.Router = n.router
	next.Proceed()
	var serving sync.WaitGroup
	serving.Go(func() { _ = next.Serve(t.Context()) })
	defer serving.Wait()
	defer next.Close()
	c.expect("a\nb\n")
}

func TestTheSampleRelayGoesOn(t *testing.T) {
	n := startRelay(t, "")
	nearSocket, near := n.newSocket()
	farSocket := must(net.DialTCP("tcp", nil, n.backend.socket.Addr().(*net.TCPAddr)))
	far := n.backend.accept()
	n.server.Adopt([]Moving{{Snapshot: sample("1-relay"), Sockets: []*net.TCPConn{nearSocket, farSocket}}})
	n.server.Proceed()

	near.send("ping").finishSending()
	far.expect("ahead ping").send("pong!").finishSending().expectLast("")
	near.expectLast("pong!")
	n.event("close").want(t, fields{"reason": "eof", "in": 17, "out": 59})
	n.closed(reasonEOF).want(t, fields{
		"conn": "0c5d7e21b9a34f68", "client": "192.0.2.1:40000", "to": "db.example:5432", "bytes_in": 17, "bytes_out": 59,
	})
}

func TestASnapshotKeepsBytesThatAreNoText(t *testing.T) {
	n := start(t, setup{options: ";proxy=127.0.0.1", rules: sampleRules})
	c := n.enter("shop.example").expect("hello\n")
	before := must(c.send("\xffab<\n\xffa").r.ReadString('\n'))
	n.upgrade()
	c.send("b<\n").expect(before)
}

func TestASnapshotThatCannotBeReadMeansACleanClose(t *testing.T) {
	whole := sample("1-framed")
	changed := func(from, to string) []byte { return bytes.Replace(whole, []byte(from), []byte(to), 1) }
	n := start(t, setup{rules: sampleRules})
	for i, snapshot := range [][]byte{
		nil, []byte("{}"), whole[:len(whole)/2],
		changed(`"version": 1`, `"version": 1000`),
		changed(`"handler": "line"`, `"handler": "unheard"`),
		changed(`"tenant": "default"`, `"tenant": "gone"`),
		changed(`"until"`, `"unheard"`),
		changed(`"lines": {`, `"lines": {"place": {"lost": 5, "overrun": 9},`),
	} {
		n.adoptText(snapshot).expectLast("")
		n.awaitLog("cannot be taken over", i)
	}
}

func FuzzAdopt(f *testing.F) {
	for _, file := range must(filepath.Glob("testdata/snapshots/*.json")) {
		f.Add(must(os.ReadFile(file)), []byte("b<\n\xffc<\n"))
	}
	shared := start(f, setup{rules: sampleRules})
	f.Fuzz(func(t *testing.T, snapshot, input []byte) {
		c := (&node{t: t, server: shared.server}).adoptText(snapshot)
		_, _ = c.socket.Write(input) // it may have been closed
		_ = c.socket.CloseWrite()
		var err error
		for err == nil {
			_, err = c.r.ReadByte()
		}
		if !peerLeft(err) {
			t.Errorf("the connection has not ended: %v", err)
		}
		c.reset() // which leaves no port waiting
		for _, line := range shared.logs.TakeAll() {
			if line.Message == "panic while serving a connection" {
				t.Error(line.ContextMap())
			}
		}
	})
}
