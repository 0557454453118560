package listener

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"go.uber.org/zap"

	"github.com/txco/txco/route"
)

const benchConns, benchInFlight = 16, 64

// BenchmarkLines sends pipelined sensor readings to txco, with usage lines going
// to a file, and to a server written by hand. Only the ratio means anything.
func BenchmarkLines(b *testing.B) {
	b.Run("txco", func(b *testing.B) {
		usage := must(os.Create(filepath.Join(b.TempDir(), "usage.log")))
		b.Cleanup(func() { check(b, usage.Close()) })
		n := start(b, setup{tune: func(_ *Options, r *route.Options) { r.UsageLog = usage }})
		must(n.router.Push(b.Context(), route.DefaultTenant, []route.Source{{Name: "shop/_tcp", Files: []route.File{
			{Path: "100/parse.txcl", Text: []byte(`WHEN @client.body != "" EMIT ._m = &json(&b64decode(@client.body))`)},
			{Path: "200/hot.txcl", Text: []byte(`WHEN ._m.temp > 30 EMIT .id = ._m.id, .alert = true`)},
			{Path: "200/ok.txcl", Text: []byte(`WHEN ._m.temp <= 30 EMIT .id = ._m.id, .alert = false`)},
		}}}))
		sendReadings(b, n.addr)
	})
	b.Run("by-hand", func(b *testing.B) {
		socket := must(listenTCP("127.0.0.1:0"))
		var server sync.WaitGroup
		server.Go(func() {
			for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
				server.Go(func() { serveByHand(conn) })
			}
		})
		sendReadings(b, socket.Addr().String())
		check(b, socket.Close())
		server.Wait()
	})
}

type alert struct {
	ID    int64 `json:"id"`
	Alert bool  `json:"alert"`
}

func serveByHand(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	r, w := bufio.NewReaderSize(conn, 32<<10), bufio.NewWriterSize(conn, 32<<10)
	replies := json.NewEncoder(w)
	for {
		var reading struct {
			ID   int64   `json:"id"`
			Temp float64 `json:"temp"`
		}
		line, err := r.ReadSlice('\n')
		if err != nil || json.Unmarshal(line, &reading) != nil || replies.Encode(alert{reading.ID, reading.Temp > 30}) != nil {
			return
		}
		if r.Buffered() == 0 && w.Flush() != nil {
			return
		}
	}
}

// sendReadings sends at least b.N lines, and checks every reply.
func sendReadings(b *testing.B, addr string) {
	var lines []byte
	var alerts []alert
	for i := range benchInFlight {
		id, temp := int64(1000+i), 25.5+float64(i%10)
		lines = fmt.Appendf(lines, `{"id":%d,"device":"sensor-%[1]d","temp":%v,"hum":48,"site":"ams-3","tags":["roof","north"],"ts":1766682000}`+"\n", id, temp)
		alerts = append(alerts, alert{id, temp > 30})
	}
	rounds := b.N/(benchConns*benchInFlight) + 1
	var clients sync.WaitGroup
	b.ReportAllocs()
	b.ResetTimer()
	for range benchConns {
		clients.Go(func() {
			conn := must(new(net.Dialer).DialContext(b.Context(), "tcp", addr))
			defer func() { _ = conn.Close() }()
			if err := exchange(conn, lines, alerts, rounds); err != nil {
				b.Error(err)
			}
		})
	}
	clients.Wait()
	b.StopTimer()
	b.ReportMetric(float64(rounds*benchConns*benchInFlight)/b.Elapsed().Seconds(), "lines/s")
}

// exchange decodes the first round's replies, whose key order is the server's
// choice, and compares later rounds with them byte for byte.
func exchange(conn net.Conn, lines []byte, alerts []alert, rounds int) error {
	must(conn.Write(lines))
	r := bufio.NewReader(conn)
	var first strings.Builder
	for _, want := range alerts {
		var got alert
		reply := must(r.ReadBytes('\n'))
		if err := json.Unmarshal(reply, &got); err != nil || got != want {
			return fmt.Errorf("got %q, want %+v", reply, want)
		}
		first.Write(reply)
	}
	replies := make([]byte, first.Len())
	for range rounds - 1 {
		must(conn.Write(lines))
		if must(io.ReadFull(conn, replies)); string(replies) != first.String() {
			return fmt.Errorf("got %q, want %q", replies, first.String())
		}
	}
	return nil
}

// BenchmarkIdleConn reports the memory held by a connection that has had one
// line answered. The heap figure includes the client's end of the socket.
func BenchmarkIdleConn(b *testing.B) {
	const conns = 2000
	inUse := func() (m runtime.MemStats) {
		for range 3 { // a stack shrinks by half at each collection
			runtime.GC()
		}
		runtime.ReadMemStats(&m)
		return m
	}
	n := start(b, setup{tune: func(o *Options, r *route.Options) { o.Logger, r.UsageLog = zap.NewNop(), io.Discard }})
	for b.Loop() {
		before := inUse()
		clients := make([]net.Conn, conns)
		for i := range clients {
			clients[i] = must(new(net.Dialer).DialContext(b.Context(), "tcp", n.addr))
			must(io.WriteString(clients[i], "a\n"))
			must(io.CopyN(io.Discard, clients[i], int64(len("hello\na\n"))))
		}
		after := inUse()
		b.ReportMetric((float64(after.HeapAlloc)-float64(before.HeapAlloc))/conns, "heap-B/conn")
		b.ReportMetric((float64(after.StackInuse)-float64(before.StackInuse))/conns, "stack-B/conn")
		for _, c := range clients {
			check(b, c.Close())
		}
		n.server.roster.waitForAll(b.Context(), patience)
	}
}
