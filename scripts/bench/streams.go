package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/txco/txco/scripts/internal/rig"
	"github.com/txco/txco/scripts/pgtest"
)

// appendRules answer XADD STREAM * FIELD VALUE.
const appendRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect"
  EMIT @tcp.res.frame = "resp", @tcp.res.idle = "1h"
RULE xadd WHEN @client.args.0 == "XADD"
  WITH stream = @client.args.1, value = {text: @client.args.4} EXEC "txco://stream/append"
  EMIT @tcp.res.send = "+OK\r\n"
RULE unknown PRIORITY -1 WHEN @tcp.phase == "line"
  EMIT @tcp.res.send = "-ERR unknown command\r\n"
`

// positionRules append each line, which is a tracker's position in JSON.
const positionRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect"
  EMIT @tcp.res.idle = "1h"
RULE keep WHEN exists @client.json
  WITH stream = "positions", value = @client.json EXEC "txco://stream/append"
  EMIT .ok = true
`

const noStreamCap = "--stream-max-bytes-per-tenant=0"

func (b *bench) appending() {
	if !hasRedis("stream/append") {
		return
	}
	b.pinSelf(loadCore)
	txco := b.serve(serverCore, map[string]string{"append": appendRules}, usageOff, noStreamCap).server
	redis := b.redisServer(durableRedis...)
	for _, conns := range []int{16, 1} {
		measure := func(s *server) func() float64 {
			return b.alone(s, b.redisBenchmark(s, 20000, conns, 64, "XADD", "s", "*", "text", strings.Repeat("x", 100)))
		}
		r := b.alternate(measure(txco), measure(redis))
		compare(fmt.Sprintf("stream/append, %d × 64 in flight", conns), "/s", r[0], "XADD, `appendfsync always`", r[1], target{atLeast: 0.9})
	}
}

// position is the exchange for one record.
func position(n int) (line, reply string) {
	return fmt.Sprintf(`{"id":"35630704%07d","time":%d,"lat":52.%05d,"lon":13.%05d,"speed":%d}`+"\n", positionFields(n)...), `{"ok":true}` + "\n"
}

func positionFields(n int) []any {
	return []any{n % 10000, 1700000000 + n, n % 99991, n % 99989, n % 130}
}

// distinctPositions is how many records differ, before the load repeats itself.
const distinctPositions = 200 << 10

// appendPositions appends a number of records, which is a multiple of 1,024, and returns their rate.
func appendPositions(n *node, count int) float64 {
	const conns, inFlight = 16, 64
	batches := make([]*batch, min(count, distinctPositions)/inFlight)
	for i := range batches {
		batches[i] = newBatch(position, i*inFlight, inFlight)
	}
	started := time.Now()
	together(conns, func(i int) {
		conn := dial(n.addr)
		defer conn.Close()
		for j := i; j < count/inFlight; j += conns {
			batches[j%len(batches)].roundTrip(conn)
		}
	})
	return float64(count) / time.Since(started).Seconds()
}

// serveSink starts a node whose sink, out, has some options and a URL.
func (b *bench) serveSink(cores, options, url string) *node {
	rules := map[string]string{"append": positionRules, "sink": fmt.Sprintf(`SINK out WITH stream = "positions"%s EXEC %q`, options, url)}
	return b.serve(cores, rules, usageOff, noStreamCap, "--egress-allow-cidrs=127.0.0.1/32")
}

// drain has a backlog gather, and returns the rate at which it was appended and that at which it was delivered.
func (b *bench) drain(n *node, backlog int, await func()) (appended, delivered float64) {
	b.control(n, "sinks", "pause", "out")
	appended = appendPositions(n, backlog)
	started := time.Now()
	b.control(n, "sinks", "resume", "out")
	await()
	return appended, float64(backlog) / time.Since(started).Seconds()
}

// receiver counts the records that are posted to it.
type receiver struct {
	*httptest.Server
	missing atomic.Int64
	done    chan time.Time // when the last that was expected came
}

func (b *bench) newReceiver() *receiver {
	r := &receiver{done: make(chan time.Time, 1)}
	r.Server = httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body) // a short one leaves records missing
		if r.missing.Add(-int64(bytes.Count(body, []byte(`"id"`)))) == 0 {
			r.done <- time.Now()
		}
	}))
	b.cleanup = append(b.cleanup, r.Close)
	return r
}

func (r *receiver) await() time.Time {
	select {
	case at := <-r.done:
		return at
	case <-time.After(2 * time.Minute):
		panic(failure{fmt.Errorf("%d records were not delivered", r.missing.Load())})
	}
}

func (b *bench) httpSink() {
	const backlog = 300 << 10
	b.pinSelf(loadCore)
	r := b.newReceiver()
	n := b.serveSink(serverCore, "", r.URL)
	var appended, delivered, delays series
	for range b.rounds {
		r.missing.Store(backlog)
		in, out := b.drain(n, backlog, func() { r.await() })
		appended, delivered = append(appended, in), append(delivered, out)
	}
	compare("An HTTP sink drains a backlog", "/s", delivered, "as it was appended", appended, target{atLeast: 1})

	conn := dial(n.addr)
	defer conn.Close()
	for i := range 200 {
		time.Sleep(5 * time.Millisecond) // so that the record is alone
		r.missing.Store(1)
		newBatch(position, i, 1).roundTrip(conn)
		acknowledged := time.Now()
		delays = append(delays, r.await().Sub(acknowledged).Seconds()*1000)
	}
	report("From a lone record's acknowledgement to its POST, median", " ms", delays.median(), target{})
	report("The same, p99", " ms", delays.quantile(0.99), target{atMost: 10})
}

func (b *bench) postgresSinks() {
	b.postgresSink("A PostgreSQL sink drains a backlog", "", "", target{atLeast: 0.33})
	b.postgresSink("The same, with `batch = 500`", ", batch = 500", "", target{})
	b.postgresSink("That batch, into a table with a unique index", ", batch = 500", ", UNIQUE (id, time)", target{})
}

func (b *bench) postgresSink(workload, options, constraint string, want target) {
	const backlog = distinctPositions
	defer b.stopAll()
	if !pgtest.Wanted() || installed("psql") == "" {
		row(workload, "", "PostgreSQL", "not installed", "", "skipped")
		return
	}
	b.pinSelf(bothCores)
	db := must(pgtest.New("fsync=on"))
	b.cleanup = append(b.cleanup, func() { _ = db.Close() })
	psql := func(input, statement string) string {
		c := exec.CommandContext(b.ctx, "psql", "-qAt", "-v", "ON_ERROR_STOP=1", db.URL(), "-c", statement)
		c.Env, c.Stdin = append(os.Environ(), "PGPASSWORD="+pgtest.Password), strings.NewReader(input)
		return strings.TrimSpace(must(rig.Run(c)))
	}
	psql("", `CREATE TABLE positions (id text, time timestamptz, lat float8, lon float8, speed int`+constraint+`)`)
	n := b.serveSink(bothCores, options+`, table = "positions", secrets.password.secret = "PASSWORD"`, db.URL())
	set := exec.CommandContext(b.ctx, b.txco, "secrets", "set", "PASSWORD", "--data-dir", n.dataDir)
	set.Stdin = strings.NewReader(pgtest.Password)
	must(rig.Run(set))

	var rows strings.Builder
	for i := range backlog {
		fields := positionFields(i)
		fields[1] = time.Unix(int64(1700000000+i), 0).UTC().Format(time.RFC3339)
		fmt.Fprintf(&rows, "35630704%07d,%s,52.%05d,13.%05d,%d\n", fields...)
	}
	counted := func(rate float64) float64 {
		if got := psql("", `SELECT COUNT(*) FROM positions`); got != fmt.Sprint(backlog) {
			check(fmt.Errorf("the table has %s rows of %d", got, backlog))
		}
		psql("", `TRUNCATE positions`)
		return rate
	}
	r := b.alternate(func() float64 {
		_, rate := b.drain(n, backlog, func() { b.awaitSink(n) })
		return counted(rate)
	}, func() float64 {
		started := time.Now()
		psql(rows.String(), `COPY positions FROM STDIN WITH CSV`)
		return counted(backlog / time.Since(started).Seconds())
	})
	compare(workload, "/s", r[0], "COPY in psql", r[1], want)
}

// awaitSink waits until a node's sink has nothing pending.
func (b *bench) awaitSink(n *node) {
	client := admin(n)
	defer client.CloseIdleConnections()
	for giveUp := time.Now().Add(2 * time.Minute); ; time.Sleep(10 * time.Millisecond) {
		response, err := client.Get("http://txco/v1/sinks")
		check(err)
		var sinks []struct {
			Pending int
			Error   string
		}
		check(json.NewDecoder(response.Body).Decode(&sinks))
		response.Body.Close()
		if sinks[0].Pending == 0 {
			return
		} else if time.Now().After(giveUp) {
			check(fmt.Errorf("the sink is stuck: %+v", sinks[0]))
		}
	}
}

func admin(n *node) *http.Client {
	return &http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", n.dataDir+"/admin.sock")
	}}}
}

// backlog has records gather for a destination that is down.
func (b *bench) backlog() {
	const million = 977 << 10
	b.pinSelf(loadCore)
	n := b.serveSink(serverCore, "", "http://"+freeAddr())
	var memory, start [2]series
	for i, more := range []int{million, 9 * million} {
		appendPositions(n, more)
		memory[i] = series{n.memory("VmHWM") / 1024}
		for range b.rounds {
			n.Stop(syscall.SIGKILL, 0)
			started := time.Now()
			n.server = b.start(serverCore, n.addr, n.command...)
			conn := dial(n.addr)
			newBatch(position, 0, 1).roundTrip(conn)
			conn.Close()
			start[i] = append(start[i], time.Since(started).Seconds()*1000)
		}
	}
	compare("Peak memory with a backlog of ten million records", " MiB", memory[1], "of a million", memory[0], target{atMost: 1.25})
	compare("From a start after kill -9 to the first append, with that backlog", " ms", start[1], "of a million", start[0], target{atMost: 1.5})
}
