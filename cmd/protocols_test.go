//go:build unix

package cmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// sink is the HTTP service that an example posts to.
type sink struct {
	*site
	bodies chan string
	status atomic.Int32
}

func (s *site) sinkFor(example string) *sink {
	k := &sink{site: s, bodies: make(chan string, 16)}
	k.status.Store(http.StatusOK)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a short one fails the comparison
		k.bodies <- string(body)
		w.WriteHeader(int(k.status.Load()))
	}))
	s.Cleanup(service.Close)
	s.edit(fmt.Sprintf("OPS/%s/_tcp/%[1]s.txcl", example), "http://localhost:8080", service.URL)
	return k
}

func (k *sink) next() string {
	k.Helper()
	select {
	case body := <-k.bodies:
		return body
	case <-time.After(patience):
		k.Fatal("nothing was posted")
		return ""
	}
}

// serveExample deploys the example that has been copied, and returns its port.
func (s *site) serveExample(name string) string {
	return portOf(s.startExample(name).addrs["default"])
}

func (s *site) startExample(name string, flags ...string) *process {
	p := s.start(append([]string{"serve", "--tcp-listen-addrs", "127.0.0.1:0;self-signed;starttls",
		"--ingress-listeners", "default=" + name + "/_tcp", "--egress-allow-cidrs", "127.0.0.1/32"}, flags...)...)
	s.run("push", name+"/_tcp")
	return p
}

// peer runs an outside client, and returns all that it prints.
func (s *site) peer(stdin, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	defer cancel()
	c := exec.CommandContext(ctx, program(s, name), args...)
	c.Dir, c.Stdin = s.dir, strings.NewReader(stdin)
	out, err := c.CombinedOutput()
	return string(out), err
}

func (s *site) expectFromPeer(pattern, stdin, name string, args ...string) {
	s.Helper()
	if out, err := s.peer(stdin, name, args...); err != nil || !regexp.MustCompile(pattern).MatchString(out) {
		s.Fatalf("%s %q: %v, and printed %.2000q; want %q", name, args, err, out, pattern)
	}
}

type syslogEntry struct {
	Facility, Severity int
	Text               string
}

func (k *sink) nextBatch() (batch []syslogEntry) {
	k.must(json.Unmarshal([]byte(k.next()), &batch))
	return batch
}

func TestSyslogExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("syslog")
	posted := s.sinkFor("syslog")
	port := s.serveExample("syslog")
	for text, flag := range map[string]string{"one line": "--rfc3164", "two\nlines": "--octet-count"} {
		s.expectFromPeer("^$", "", "logger", "--tcp", "--server", "127.0.0.1", "--port", port, "--priority", "local0.err", flag, text)
		entry := posted.nextBatch()[0]
		if entry.Facility != 16 || entry.Severity != 3 || !strings.HasSuffix(entry.Text, " "+text) {
			t.Errorf("with %s, got %+v", flag, entry)
		}
	}
}

// expectLogs waits for these entries, in however many batches.
func (k *sink) expectLogs(want ...syslogEntry) {
	k.Helper()
	var got []syslogEntry
	for len(got) < len(want) {
		got = append(got, k.nextBatch()...)
	}
	if !slices.Equal(got, want) {
		k.Errorf("got %.40v, want %.40v", got, want)
	}
}

func TestSyslogExampleWithPython(t *testing.T) {
	s := newSite(t)
	s.copyExample("syslog")
	posted := s.sinkFor("syslog")
	s.expectFromPeer("^$", `
import logging, logging.handlers, socket, sys
logging.root.addHandler(logging.handlers.SysLogHandler(("127.0.0.1", int(sys.argv[1])), socktype=socket.SOCK_STREAM))
logging.warning("größe")
logging.error("failed\n3 times")
logging.warning("x" * ((1 << 20) + 1))
logging.critical("last")
`, "python3", "-", s.serveExample("syslog"))
	want := []syslogEntry{{1, 4, "größe"}, {1, 3, "failed"}, {1, 5, "3 times"}}
	want = append(want, slices.Repeat([]syslogEntry{{1, 4, strings.Repeat("x", 128<<10)}}, 8)...)
	want = append(want, syslogEntry{1, 4, "x"}, syslogEntry{1, 2, "last"})
	posted.expectLogs(want...)
}

func TestSyslogExampleWithRsyslog(t *testing.T) {
	for _, framing := range []string{"traditional", "octet-counted"} {
		t.Run(framing, func(t *testing.T) {
			s := newSite(t)
			s.copyExample("syslog")
			posted := s.sinkFor("syslog")
			s.write("app.log", "one\n2 größe\n")
			s.write("rsyslog.conf", fmt.Sprintf(`global(workDirectory=%q)
				module(load="imfile")
				template(name="short" type="string" string="<%%PRI%%>%%msg%%")
				ruleset(name="out") { action(type="omfwd" target="127.0.0.1" port=%q protocol="tcp" tcp_framing=%q template="short") }
				input(type="imfile" file=%q tag="app" facility="local1" severity="err" ruleset="out")`,
				s.dir, s.serveExample("syslog"), framing, s.path("app.log")))
			s.launch(exec.Command(program(s, "rsyslogd"), "-n", "-i", "NONE", "-f", s.path("rsyslog.conf")))
			posted.expectLogs(syslogEntry{17, 3, "one"}, syslogEntry{17, 3, "2 größe"})
		})
	}
}

func TestHL7Example(t *testing.T) {
	const message = "MSH|^~\\&|LAB|EAST|EHR|WEST|20240305||ORU^R01|42|P|2.5\rPID|1||7||M\xfcller"
	s := newSite(t)
	s.copyExample("hl7")
	posted := s.sinkFor("hl7")
	port := s.serveExample("hl7")
	s.write("message", "\v"+message+"\x1c\r")
	for status, code := range map[int32]string{http.StatusOK: "AA", http.StatusBadRequest: "AE", http.StatusBadGateway: "AR"} {
		posted.status.Store(status)
		s.expectFromPeer(`MSA\|`+code+`\|42`, "", "mllp_send", "--port", port, "--file", "message", "127.0.0.1")
		if got := posted.next(); got != message {
			t.Errorf("posted %q", got)
		}
	}
}

func TestModbusExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("modbus")
	port := s.serveExample("modbus")
	s.expectFromPeer("Written 2", "", "mbpoll", "-p", port, "-r", "10", "127.0.0.1", "2573", "10")
	s.expectFromPeer("Written 1", "", "mbpoll", "-p", port, "-r", "12", "127.0.0.1", "7")
	s.expectFromPeer(`\[9\]:\s+0\n\[10\]:\s+2573\n\[11\]:\s+10\n\[12\]:\s+7\n`, "", "mbpoll", "-p", port, "-r", "9", "-c", "4", "-1", "127.0.0.1")
	if out, _ := s.peer("", "mbpoll", "-p", port, "-t", "0", "-1", "127.0.0.1"); !strings.Contains(out, "Illegal function") {
		t.Errorf("reading a coil printed %s", out)
	}
}

func TestCounterExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("counter")
	port := s.serveExample("counter")
	s.expectFromPeer(`^\(integer\) 1\n$`, "", "redis-cli", "-p", port, "--no-raw", "INCR", "visits")
	s.expectFromPeer(`^\(integer\) 2\n$`, "", "redis-cli", "-p", port, "--no-raw", "INCR", "visits")
}

func TestRedisExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("redis")
	port := s.serveExample("redis")
	commands := `PING
SET "k/\x00" "a\r\n\xff"
GET "k/\x00"
INCR n
MGET n none
DEL n none "k/\x00"
`
	replies := "PONG\nOK\n\"a\\r\\n\\xff\"\n(integer) 1\n1) \"1\"\n2) (nil)\n(integer) 2\n"
	s.expectFromPeer("^"+regexp.QuoteMeta(replies)+"$", commands, "redis-cli", "-p", port, "--no-raw")
	s.expectFromPeer(`(?s)PING_INLINE.*PING_MBULK.*"SET".*"GET".*"INCR"`, "", "redis-benchmark", "-p", port, "-t", "ping,set,get,incr", "-n", "128", "-c", "4", "-P", "16", "--csv")
	s.expectFromPeer(`^\d{3}\n$`, "", "redis-cli", "-p", port, "GET", "counter:__rand_int__")
}

// needLibrary skips the test, or fails it under CI, unless a program that only loads a library succeeds.
func (s *site) needLibrary(load, interpreter string) {
	s.Helper()
	out, err := s.peer(load, interpreter, "-")
	if err == nil {
		return
	}
	if os.Getenv("CI") == "true" {
		s.Fatalf("%s failed, and CI must run this test: %s", load, out)
	}
	s.Skipf("%s failed; CI=true .ci/run installs the library", load)
}

func TestRedisExampleWithNode(t *testing.T) {
	for library, setUp := range map[string]string{
		"ioredis": `const connect = async () => new library(port, "127.0.0.1")
			const listen = (c, heard) => c.on("message", (_, text) => heard(text)).subscribe("news")`,
		"redis": `const connect = () => library.createClient({url: "redis://127.0.0.1:" + port}).connect()
			const listen = (c, heard) => c.subscribe("news", heard)`,
	} {
		t.Run(library, func(t *testing.T) {
			s := newSite(t)
			load := fmt.Sprintf("const library = require(%q)", library)
			s.needLibrary(load, "node")
			s.copyExample("redis")
			script := load + "\nconst port = Number(process.argv[2])\n" + setUp + `
				async function main() {
					const c = await connect(), listener = await connect()
					console.log(await c.set("n", "41"), await c.incr("n"), await c.get("none"), await c.exists("n"))
					console.log(await c.multi().set("n", "0").exec().catch(() => "refused"), await c.get("n"))
					let heard
					const message = new Promise(resolve => heard = resolve)
					await listen(listener, heard)
					console.log(await c.publish("news", "hello"), await message, await listener.ping())
					await listener.unsubscribe()
					console.log(await c.quit(), await listener.quit())
				}
				main()`
			s.expectFromPeer("^OK 42 null 1\nrefused 42\n1 hello PONG\nOK OK\n$", script, "node", "-", s.serveExample("redis"))
		})
	}
}

func TestRedisExampleWithPython(t *testing.T) {
	const python = "/usr/bin/python3" // the one that sees Debian's python3-redis
	s := newSite(t)
	s.needLibrary("import redis", python)
	s.copyExample("redis")
	s.expectFromPeer(`^True 42 40 None 1\nrefused\n\[b'40', 41\]\n1 1 b'hello'\n$`, `
import redis, sys
r = redis.Redis("127.0.0.1", int(sys.argv[1]))
print(r.set("n", 41), r.incr("n"), r.decr("n", 2), r.get("none"), r.exists("n"))
try:
    r.pipeline().set("n", 0).incr("n").execute()
except redis.ResponseError:
    print("refused")
print(r.pipeline(transaction=False).get("n").incr("n").execute())
listener = r.pubsub()
listener.subscribe("news")
events = listener.listen()
print(next(events)["data"], r.publish("news", "hello"), next(events)["data"])
`, python, "-", s.serveExample("redis"))
}

// TestRESPIsCutAsRedisDoes sends the same bytes to both, and wants the same bytes back.
func TestRESPIsCutAsRedisDoes(t *testing.T) {
	s := newSite(t)
	socket := s.path("redis.sock")
	redis := s.launch(exec.Command(program(s, "redis-server"), "--port", "0", "--unixsocket", socket, "--save", "", "--logfile", "/dev/stderr"))
	redis.stderr.await("ready to accept connections|Ready to accept connections")
	s.write("OPS/echo/_tcp/echo.txcl", `SCOPE 1
		RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.frame = "resp"
		RULE echo WHEN exists @client.args EMIT @tcp.res.send = f"${&len(@client.args.1)}\r\n{@client.args.1}\r\n"`)
	port := s.serveExample("echo")
	answer := func(network, address, input string) string {
		c, err := net.Dial(network, address)
		s.must(err)
		defer c.Close()
		s.must(c.SetDeadline(time.Now().Add(patience)))
		_, err = io.WriteString(c, input+"ECHO last\r\n")
		s.must(errors.Join(err, c.(interface{ CloseWrite() error }).CloseWrite()))
		got, _ := io.ReadAll(c) // Redis resets a client that it has refused
		return string(got)
	}
	for _, input := range []string{
		`ECHO "a\101\x41\xzz\n\q\""`, `ECHO 'a\'b\n\\c'`, `ECHO a"b c"`, `ECHO ""`, "\v ECHO\ta\fb ", "", `ECHO "a`, `ECHO 'a'b`, `ECHO a'`,
		"POST / HTTP/1.1\r\n\r\nECHO body", "host: a", "*-1", "*0", "*x", "*01", "*1\r\n+a", "*1\r\n$-1", "*1\r\n$x", "*2\r\n$4\r\nECHO\r\n$0\r\n",
	} {
		if got, want := answer("tcp", "127.0.0.1:"+port, input+"\r\n"), answer("unix", socket, input+"\r\n"); got != want {
			t.Errorf("%q gave %q, and from Redis %q", input, got, want)
		}
	}
}

func TestSMTPExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("smtp")
	posted := s.sinkFor("smtp")
	port := s.serveExample("smtp")
	message := "Subject: long\r\n\r\n" + strings.Repeat(".\r\n..\r\n"+strings.Repeat("\xe9 text ", 130)+"\r\n", 5500) + "end"
	s.write("message", message)
	s.expectFromPeer(`<~  250 Delivered`, "", "swaks", "--server", "127.0.0.1", "--port", port, "--tls", "--suppress-data",
		"--ehlo", "client.example", "--from", "a@example.com", "--to", "b@example.com", "--data", "@message")
	if got := posted.next(); got != message+"\r\n" || len(got) < 5e6 {
		t.Errorf("posted %d bytes for %d, ending %q", len(got), len(message), got[max(0, len(got)-20):])
	}
}

func TestSMTPExampleRefusesTooMuch(t *testing.T) {
	s := newSite(t)
	s.copyExample("smtp")
	posted := s.sinkFor("smtp")
	s.expectFromPeer(`^\[452\]\n552\n552\n$`, `
import smtplib, sys
c = smtplib.SMTP("127.0.0.1", int(sys.argv[1]), "client.example")
refused = c.sendmail("a@example.com", [f"{n}@example.com" for n in range(101)], "small")
print([code for code, _ in refused.values()])
large = (b"x" * 998 + b"\r\n") * 30000
try:
    c.sendmail("a@example.com", "b@example.com", large)
except smtplib.SMTPSenderRefused as e:
    print(e.smtp_code)
c.mail("a@example.com")  # with no SIZE
c.rcpt("b@example.com")
print(c.data(large)[0])
`, "python3", "-", s.serveExample("smtp"))
	if got := posted.next(); got != "small\r\n" || len(posted.bodies) > 0 {
		t.Errorf("posted %.100q, and %d more", got, len(posted.bodies))
	}
}

func TestDevGivesEachInletAPort(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"a", "b"} {
		s.write("OPS/"+name+"/_tcp/100/name.txcl", `EMIT @tcp.res.send = f"{@stack}\n"`)
	}
	p := s.dev("--stack", "b")
	p.stdout.await("nc " + strings.Replace(p.addrs["inlet1"], ":", " ", 1) + " +# a/_tcp")
	s.dial(p.addrs["default"], "").expect("b/_tcp")
	s.dial(p.addrs["inlet1"], "").expect("a/_tcp")
}
