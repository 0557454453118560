package mqtt

import (
	"bufio"
	"bytes"
	"context"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/txco/txco/route/internal/sink/broker/rig"
	"github.com/txco/txco/scripts/brokertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func sinkTo(t *testing.T, addr, topic string) *rig.Rig {
	return rig.New(t, Open, "mqtt://txco@"+addr, brokertest.Password, topic)
}

// expect checks the first messages that a broker has, each given as its topic, a space and its payload.
func expect(t *testing.T, m *brokertest.Mosquitto, want ...string) {
	t.Helper()
	m.Read(func(got brokertest.Message) bool {
		if text := got.Topic + " " + got.Value; text != want[0] {
			t.Fatalf("got %.200q, want %.200q", text, want[0])
		}
		want = want[1:]
		return len(want) > 0
	})
}

func file(t *testing.T, content []byte) string {
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func sized(n int) string { return `"` + strings.Repeat("x", n-2) + `"` }

func TestMessagesArriveInOrderAndSurviveARestart(t *testing.T) {
	m := brokertest.NewMosquitto(t)
	r := sinkTo(t, m.Addr, "all")
	var values, want []string
	for i := range 2500 {
		values, want = append(values, fmt.Sprint(i)), append(want, fmt.Sprint("all ", i))
	}
	r.Delivers(values...)
	m.Stop()
	m.Start()
	r.Delivers(sized(1 << 20))
	expect(t, m, append(want, "all "+sized(1<<20))...)
	m.Stop()
	r.Fails("cannot connect to the broker at "+m.Addr, "1")
	if r.Warnings != nil {
		t.Errorf("warned %q", r.Warnings)
	}
}

func TestAKeyStaysWithinItsLevel(t *testing.T) {
	m := brokertest.NewMosquitto(t)
	r := sinkTo(t, m.Addr, "{id}/in/{at.zone}")
	var want []string
	for id, level := range map[string]string{
		`"truck 7"`: "truck 7", `352093081452251`: "352093081452251", `true`: "true", `"é"`: "é",
		`"a/b"`: "a%2Fb", `"+#"`: "%2B%23", `"$SYS"`: "%24SYS", `"%2F"`: "%252F",
		`"\u0000\n\u007f\u0085"`: "%00%0A%7F%C2%85", `"\uffff"`: "%EF%BF%BF", `"\udcff"`: "%FF",
	} {
		record := `{"id":` + id + `,"at":{"zone":1}}`
		r.Delivers(record)
		want = append(want, level+"/in/1 "+record)
	}
	for _, record := range []string{`{}`, `7`, `{"id":null}`, `{"id":""}`, `{"id":[1]}`, `{"id":{}}`} {
		r.Refuses("the topic needs {id}", record)
	}
	r.Refuses("longer than", `{"id":`+sized(70000)+`}`)
	if err := r.Try(true, `{"id":"trial","at":{"zone":1}}`); err != nil {
		t.Fatal(err)
	}
	r.Delivers(`{"id":"last","at":{"zone":1}}`)
	expect(t, m, append(want, `last/in/1 {"id":"last","at":{"zone":1}}`)...)
}

func TestWhatTheBrokerDropsIsNotTakenForDelivered(t *testing.T) {
	t.Run("denied topic", func(t *testing.T) {
		m := brokertest.NewMosquitto(t, "acl_file "+file(t, []byte("user txco\ntopic readwrite open\n")))
		r := sinkTo(t, m.Addr, "{to}")
		r.Fails(`to "closed": not authorized`, `{"to":"closed"}`)
		r.Delivers(`{"to":"open"}`)
	})
	for _, limit := range []string{"max_packet_size 1000", "message_size_limit 1000"} {
		t.Run(limit, func(t *testing.T) {
			m := brokertest.NewMosquitto(t, limit)
			r := sinkTo(t, m.Addr, "all")
			r.Refuses("the broker", sized(1001))
			if r.Try(true, sized(1001)) == nil {
				t.Error("a trial passed that the broker would refuse")
			}
			r.Delivers(sized(900))
			expect(t, m, "all "+sized(900))
		})
	}
	t.Run("no retaining", func(t *testing.T) {
		r := sinkTo(t, brokertest.NewMosquitto(t, "retain_available false").Addr, "all")
		r.Retain = true
		r.Fails("remove retain", "1")
	})
	t.Run("no QoS 1", func(t *testing.T) {
		sinkTo(t, brokertest.NewMosquitto(t, "max_qos 0").Addr, "all").Fails("allow QoS 1", "1")
	})
}

func TestWrongSettingsNameTheFix(t *testing.T) {
	m := brokertest.NewMosquitto(t)
	rig.New(t, Open, "mqtt://txco@"+m.Addr, "wrong", "all").Fails("secrets.password", "1")
	rig.New(t, Open, "mqtt://"+m.Addr+"/all", "", "all").Fails("topic =", "1")
	rig.New(t, Open, "mqtts://"+m.Addr, "", "all").Fails("speaks TLS", "1")
}

func TestTwoSinksOfOneNameKeepTheirConnections(t *testing.T) {
	m, dials := brokertest.NewMosquitto(t), 0
	a, b := sinkTo(t, m.Addr, "all"), sinkTo(t, m.Addr, "all")
	dial := a.Dial
	a.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		dials++
		return dial(ctx, address)
	}
	a.Delivers("1")
	b.Delivers("2")
	a.Delivers("3")
	if dials != 1 {
		t.Errorf("it dialled %d times", dials)
	}
}

func TestTLSIsVerified(t *testing.T) {
	cert, pool := rig.Certificate()
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	pair := file(t, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...))
	port := brokertest.FreePort()
	m := brokertest.NewMosquitto(t, fmt.Sprint("listener ", port, " 127.0.0.1"), "certfile "+pair, "keyfile "+pair)
	addr := fmt.Sprint("127.0.0.1:", port)
	sinkTo(t, addr, "all").Fails("mqtts://", "0")
	r := rig.New(t, Open, "mqtts://txco@"+addr, brokertest.Password, "all")
	r.Fails("secrets.ca", "1")
	r.TLS.RootCAs = pool
	r.Delivers("2")
	expect(t, m, "all 2")
}

// peer is the broker's end of a connection, for what Mosquitto cannot be made to do.
type peer struct {
	net.Conn
	r *bufio.Reader
}

// next returns the client's next packet, or an empty one at the end.
func (p peer) next() packet {
	kind, _ := p.r.ReadByte()
	size, _ := binary.ReadUvarint(p.r)
	body := make([]byte, size)
	_, _ = io.ReadFull(p.r, body)
	return packet{kind, body}
}

func (p peer) say(bytes ...byte) { _, _ = p.Write(bytes) }

// scripted returns the address of a broker that answers each CONNECT by a script, and then falls silent.
func scripted(t *testing.T, script func(p peer, v version)) string {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			p := peer{conn, bufio.NewReader(conn)}
			script(p, version(p.next().body[6]))
			_, _ = io.Copy(io.Discard, conn)
			_ = conn.Close()
		}
	})
	t.Cleanup(func() {
		_ = ln.Close()
		serving.Wait()
	})
	return ln.Addr().String()
}

func TestAnOlderBrokerGetsVersion311AndAWarning(t *testing.T) {
	for name, reject := range map[string]func(peer){
		"answers":  func(p peer) { p.say(connack, 2, 0, 1) },
		"hangs up": func(p peer) { _ = p.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			r := sinkTo(t, scripted(t, func(p peer, v version) {
				if v != version311 {
					reject(p)
					return
				}
				p.say(connack, 2, 0, 0)
				if got := p.next(); got.kind != 0x32 || string(got.body) != "\x00\x03all\x00\x017" {
					t.Errorf("got %q", got)
				}
				p.say(puback, 2, 0, 1)
			}), "all")
			r.Delivers("7")
			if len(r.Warnings) != 1 {
				t.Errorf("warned %q", r.Warnings)
			}
		})
	}
}

func TestABatchIsPipelinedAndNeedsEveryAcknowledgement(t *testing.T) {
	for acks, want := range map[string]string{
		"\x40\x02\x00\x01\x40\x02\x00\x02":     "",
		"\x40\x02\x00\x02":                     "deadline exceeded",
		"\x40\x02\x00\x01\x40\x02\x00\x01":     "not MQTT",
		"\x40\x02\x00\x01\x40\x03\x00\x02\x97": "quota",
		"\x40\xff\xff\xff\x7f":                 "not MQTT",
		"\x40\x00":                             "not MQTT",
	} {
		r := sinkTo(t, scripted(t, func(p peer, _ version) {
			p.say(connack, 3, 0, 0, 0)
			p.next()
			p.next()
			p.say([]byte(acks)...)
		}), "all")
		if want == "deadline exceeded" {
			r.Timeout = 200 * time.Millisecond
		}
		if want == "" {
			r.Delivers("1", "2")
		} else {
			r.Fails(want, "1", "2")
		}
	}
}

func TestTheBrokersWindowAndKeepAliveAreKept(t *testing.T) {
	kinds := make(chan []byte, 1)
	r := sinkTo(t, scripted(t, func(p peer, _ version) {
		p.say(connack, 9, 0, 0, 6, 0x21, 0, 1, 0x13, 0, 1)
		first := p.next()
		if p.r.Buffered() > 0 {
			t.Error("a second message came before the first was acknowledged")
		}
		p.say(puback, 2, 0, 1)
		second := p.next()
		p.say(puback, 2, 0, 2)
		kinds <- []byte{first.kind, second.kind, p.next().kind}
	}), "all")
	r.Retain = true
	r.Delivers("1", "2")
	if got := <-kinds; !slices.Equal(got, []byte{0x33, 0x33, pingreq}) {
		t.Errorf("got packets % x", got)
	}
}

func FuzzConnack(f *testing.F) {
	f.Add([]byte("\x20\x12\x00\x00\x0f\x26\x00\x01a\x00\x01b\x27\x00\x00\x01\x00\x21\x00\x00"))
	f.Add([]byte("\x20\x06\x00\x00\x03\x26\xff\xff"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		s := session{version: version5, r: bufio.NewReader(bytes.NewReader(answer)), w: bufio.NewWriter(io.Discard), limits: limits{window: maxWindow, keepAlive: keepAlive}}
		if s.greet(nil) == nil && (s.limits.window < 1 || s.limits.window > maxWindow || s.limits.keepAlive < time.Second) {
			t.Errorf("the limits are %+v", s.limits)
		}
	})
}
