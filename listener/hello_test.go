package listener

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/txco/txco/route/control"
)

const recordHead = "\x16\x03\x01"

// script is a connection that reads from one place and writes to another.
type script struct {
	net.Conn
	in  io.Reader
	out *bytes.Buffer
}

func (s script) Read(p []byte) (int, error)  { return s.in.Read(p) }
func (s script) Write(p []byte) (int, error) { return s.out.Write(p) }

// clientHello returns the handshake message, without a record around it.
func clientHello(name string) string {
	var out bytes.Buffer
	_ = tls.Client(script{in: strings.NewReader(""), out: &out}, &tls.Config{ServerName: name}).Handshake()
	return out.String()[len(recordHead)+2:]
}

func records(message string, size int) string {
	var all strings.Builder
	for ; len(message) > size; message = message[size:] {
		all.WriteString(sized(recordHead, message[:size]))
	}
	return all.String() + sized(recordHead, message)
}

func TestPassthroughReplaysTheHello(t *testing.T) {
	t.Parallel()
	hello := clientHello("cafe.example")
	for options, header := range map[string]string{"": "", doors["edge"]: ipv4Header("")} {
		n := startRelay(t, options+";passthrough")
		cafe := n.backend
		n.push("cafe/_forward", `WHEN @tcp.tls.sni == "cafe.example" EMIT @forward.res.to = "`+cafe.addr+`"`)
		n.decide(`.nothing = 1`)
		n.bind("cafe.example", "cafe", true)
		for _, tt := range []struct {
			wire  string
			write int
		}{
			{records(hello, len(hello)), 1},
			{records(hello, 50), mib},
			{records(hello, len(hello)-1) + "early data", mib},
			{records(hello, 1) + noise(20<<10), mib}, // more than one read's worth to replay
		} {
			near := n.dial().send(header)
			for rest := tt.wire; rest != ""; rest = rest[min(tt.write, len(rest)):] {
				near.send(rest[:min(tt.write, len(rest))])
			}
			near.finishSending()
			cafe.accept().send("reply").expectLast(tt.wire)
			near.expectLast("reply")
			n.closed(reasonEOF).want(t, fields{"stack": "cafe/_forward", "bytes_in": len(tt.wire)})
		}
	}
}

func TestPassthroughLeavesTLSToTheBackend(t *testing.T) {
	t.Parallel()
	inner := start(t, setup{options: doors["tls"]})
	n := startRelay(t, ";passthrough", reaching(inner.addr))
	n.decide(`@forward.res.to = %q`, inner.addr)
	c := n.dial()
	c.handshake(c.socket, &tls.Config{ServerName: "shop.example"})
	c.send("a\n").expect("hello\na\n")
}

func TestPassthroughRefusesInSilence(t *testing.T) {
	t.Parallel()
	hello := records(clientHello("shop.example"), mib)
	n := startRelay(t, ";passthrough")
	for wire, why := range map[string]string{
		"GET / HTTP/1.1\r\n\r\n": "does not look like a TLS handshake",
		records("\x01\x00\xff\xff"+strings.Repeat("x", 0xffff), 1000)[:maxHelloBytes]: "over 65536 bytes",
	} {
		n.dial().send(wire).expectSilence()
		n.closed(reasonHandshake).mentions(t, why)
	}
	n.dial().finishSending().expectSilence()
	n.closed(reasonProbe)
	n.saveTenant(control.Tenant{Suspended: true})
	n.dial().send(hello).expectSilence()
	n.closed(reasonDenied)

	n = startRelay(t, ";passthrough", func(o *Options, _ *control.Options) { o.HandshakeTimeout = brief })
	n.dial().send(hello[:len(hello)-1]).expectSilence()
	n.closed(reasonHandshake).mentions(t, "timeout")
}

func FuzzPeekHello(f *testing.F) {
	hello := clientHello("shop.example")
	for _, seed := range []string{"", "GET /", "shop.example", records(hello, mib), records(hello, 7) + "more", records(hello, mib)[:99]} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		in, out := bytes.NewReader(wire), new(bytes.Buffer)
		replay, seen, err := peekHello(script{in: in, out: out})
		if out.Len() > 0 || len(wire)-in.Len() > maxHelloBytes {
			t.Fatalf("wrote %q, and read %d bytes", out, len(wire)-in.Len())
		}
		if err == nil && !bytes.Equal(append(replay, must(io.ReadAll(in))...), wire) {
			t.Fatal("the stream was changed")
		}
		if err != nil && !errors.Is(err, errHandshake) && !errors.Is(err, errProbe) {
			t.Fatalf("failed with %v", err)
		}
		_, slowly, _ := peekHello(script{in: iotest.OneByteReader(bytes.NewReader(wire)), out: out})
		if slowly != seen {
			t.Fatalf("saw %+v at once, but %+v byte by byte", seen, slowly)
		}
		if seen.Enabled != (err == nil) {
			t.Fatalf("saw %+v, and %v", seen, err)
		}
		// Mutation seldom keeps the lengths in a hello right, so try the bytes as a name too.
		if name := string(wire); len(name) < 256 && net.ParseIP(name) == nil && !strings.ContainsAny(name, "[%") && !strings.HasSuffix(name, ".") && name != "" {
			sent := records(clientHello(name), 1+int(wire[0]))
			if replay, seen, err := peekHello(script{in: strings.NewReader(sent), out: out}); err != nil || seen.SNI != name || string(replay) != sent {
				t.Fatalf("a hello for %q gave %+v, %v", name, seen, err)
			}
		}
	})
}
