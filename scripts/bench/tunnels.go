package main

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// The first byte that the far end reads says what it is to do. For the two bulk
// directions, whichever side receives checks a checksum of all that was sent.
const (
	download = 'd'
	upload   = 'u'
	echo     = 'e'
)

var ways = []struct {
	name string
	task byte
}{{"down", download}, {"up", upload}}

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	noise      = make([]byte, 256<<10)
	_, _       = rand.Read(noise)

	errCorrupt = errors.New("the tunnel changed the stream")
)

// pour writes noise for a while, and then how many blocks of it there were.
func pour(conn net.Conn, span time.Duration) {
	var blocks int64
	for start := time.Now(); time.Since(start) < span; blocks++ {
		if _, err := conn.Write(noise); err != nil {
			return
		}
	}
	_ = binary.Write(conn, binary.BigEndian, blocks) // without it, drink fails
}

// drink reads to the end, and returns the bytes read, or 0 unless they were all
// that pour wrote.
func drink(conn net.Conn) int64 {
	sum := crc32.New(castagnoli)
	n, err := io.CopyBuffer(sum, struct{ io.Reader }{conn}, make([]byte, len(noise)))
	blocks := n / int64(len(noise))
	if err != nil || sum.Sum32() != crc32.Update(noiseSum(blocks), castagnoli, binary.BigEndian.AppendUint64(nil, uint64(blocks))) {
		return 0
	}
	return n
}

// noiseSum returns the checksum of that many copies of noise, without reading
// them: appending one block is an affine map on the checksum.
func noiseSum(blocks int64) (sum uint32) {
	offset := crc32.Update(0, castagnoli, noise)
	var columns [32]uint32
	for bit := range columns {
		columns[bit] = crc32.Update(1<<bit, castagnoli, noise) ^ offset
	}
	for range blocks {
		next := offset
		for bit, column := range columns {
			next ^= column * (sum >> bit & 1)
		}
		sum = next
	}
	return sum
}

func (b *bench) farEnd(span time.Duration) string {
	return b.listen(func(conn *net.TCPConn) {
		var task [1]byte
		_, _ = conn.Read(task[:])
		switch task[0] {
		case download:
			pour(conn, span)
		case upload:
			_ = binary.Write(conn, binary.BigEndian, drink(conn))
		case echo:
			_, _ = conn.Write(task[:])
			_, _ = io.CopyBuffer(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}, make([]byte, 1024))
		}
	})
}

// throughput returns a measurement of MB/s through addr, or nil if that is "".
func (b *bench) throughput(addr string, direction byte) func() float64 {
	if addr == "" {
		return nil
	}
	return func() float64 {
		conn := dial(addr).(*net.TCPConn)
		defer conn.Close()
		start := time.Now()
		must(conn.Write([]byte{direction}))
		var n int64
		if direction == download {
			n = drink(conn)
		} else {
			pour(conn, b.span)
			check(conn.CloseWrite())
			check(binary.Read(conn, binary.BigEndian, &n))
		}
		if n == 0 {
			check(errCorrupt)
		}
		return float64(n) / 1e6 / time.Since(start).Seconds()
	}
}

func echoes() *batch {
	return newBatch(func(int) (string, string) { return strings.Repeat("e", 64), strings.Repeat("e", 64) }, 0, 1)
}

// beside returns two measurements, to be taken in order: the median small round trip during a
// download, and that download's MB/s. Either can be bought with the other.
func (b *bench) beside(addr string) []func() float64 {
	if addr == "" {
		return []func() float64{nil, nil}
	}
	var rate float64
	roundTrip := func() float64 {
		conn, one := dial(addr), echoes()
		defer conn.Close()
		one.roundTrip(conn)
		var trips series
		together(2, func(i int) {
			if i == 0 {
				rate = b.throughput(addr, download)()
				return
			}
			for start := time.Now(); time.Since(start) < b.span; time.Sleep(time.Millisecond) {
				sent := time.Now()
				one.roundTrip(conn)
				trips = append(trips, time.Since(sent).Seconds()*1000)
			}
		})
		return trips.median()
	}
	return []func() float64{roundTrip, func() float64 { return rate }}
}

// tunnel starts a host and a client, and returns the host and the address that
// the client forwards. The client reaches the host's address through via.
func (b *bench) tunnel(scheme, destination string, via func(string) string) (host *server, local string) {
	addr, data := freeAddr(), b.newPath("ahp")
	listen, trust := addr, []string{}
	if scheme == "wss" {
		listen, trust = addr+";self-signed", []string{"--ca-file", filepath.Join(data, "tls", "self-signed.pem")}
	}
	host, local = b.start(bothCores, addr, b.txco, "ahp", "serve", "--data-dir", data, "--listen", listen), freeAddr()
	b.start(bothCores, local, append([]string{b.txco, "ahp", "forward", scheme + "://" + via(addr), "--data-dir", data, "-L", local + ":" + destination}, trust...)...)
	return host, local
}

func direct(addr string) string { return addr }

func (b *bench) tunnels() {
	b.pinSelf(bothCores)
	far := b.farEnd(b.span)
	_, ws := b.tunnel("ws", far, direct)
	_, wss := b.tunnel("wss", far, direct)
	var plainSSH, fastSSH string
	if ssh := b.sshd(); ssh != nil {
		plainSSH, fastSSH = ssh(far), ssh(far, "-c", "aes128-gcm@openssh.com")
	}
	for _, way := range ways {
		r := b.alternate(b.throughput(wss, way.task), b.throughput(plainSSH, way.task), b.throughput(ws, way.task), b.throughput(fastSSH, way.task))
		compare("wss://, "+way.name, " MB/s", r[0], "ssh -L, default cipher", r[1], target{atLeast: 1.2})
		compare("ws://, "+way.name, " MB/s", r[2], "ssh -L, aes128-gcm", r[3], target{atLeast: 1})
	}
	r := b.alternate(slices.Concat(b.beside(wss), b.beside(plainSSH), b.beside(ws), b.beside(fastSSH))...)
	compare("wss://, round trip beside a download", " ms", r[0], "ssh -L, default cipher", r[2], target{atMost: 1})
	compare("wss://, that download", " MB/s", r[1], "ssh -L, default cipher", r[3], target{})
	compare("ws://, round trip beside a download", " ms", r[4], "ssh -L, aes128-gcm", r[6], target{atMost: 1})
	compare("ws://, that download", " MB/s", r[5], "ssh -L, aes128-gcm", r[7], target{})
}

// overhead counts what crosses the link, in both directions, for each byte that is carried.
func (b *bench) overhead() {
	var onWire atomic.Int64
	_, local := b.tunnel("wss", b.listen(func(conn *net.TCPConn) { _, _ = io.Copy(io.Discard, conn) }), func(host string) string {
		return b.listen(func(near *net.TCPConn) {
			far := dial(host)
			together(2, func(i int) {
				ends := []net.Conn{near, far}
				_, _ = io.Copy(ends[i], io.TeeReader(ends[1-i], counter{&onWire})) // until the tunnel is stopped
				ends[i].Close()
			})
		})
	})
	const blocks = 1024
	conn := dial(local).(*net.TCPConn)
	defer conn.Close()
	for range blocks {
		must(conn.Write(noise))
	}
	check(conn.CloseWrite())
	must(io.ReadAll(conn))
	report("wss://, bytes on the wire for each 1,000 carried", "", 1000*float64(onWire.Load())/float64(blocks*len(noise)), target{atMost: 1020})
}

type counter struct{ total *atomic.Int64 }

func (c counter) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return len(p), nil
}

func (b *bench) forward() {
	b.pinSelf(bothCores)
	far, ours, theirs := b.farEnd(b.span), freeAddr(), ""
	n := b.serve(bothCores, readingRules, "--egress-allow-cidrs", far,
		"--tcp-listen-addrs", "relay="+ours+";handler=forward", "--ingress-listeners", "relay=t/_forward")
	b.apply(n, "t/_forward", map[string]string{"100/open": `EMIT @forward.res.to = "` + far + `"`})
	if peer := b.haproxy(bothCores, "tune.pipesize 1048576", "option splice-request\n\toption splice-response\n\tserver far "+far); peer != nil {
		theirs = peer.addr
	}
	for _, way := range ways {
		r := b.alternate(b.throughput(ours, way.task), b.throughput(theirs, way.task))
		compare("The forward handler, "+way.name, " MB/s", r[0], "HAProxy, splicing", r[1], target{atLeast: 0.9})
	}
}

func (b *bench) distance() {
	b.pinSelf(bothCores)
	_, local := b.tunnel("ws", b.farEnd(3*b.span), func(host string) string {
		return b.listen(func(near *net.TCPConn) {
			if far, err := net.Dial("tcp", host); err == nil {
				together(2, func(i int) { delay([]net.Conn{near, far}[i], []net.Conn{far, near}[i]) })
			}
		})
	})
	report("One stream at 100 ms round trip", " MB/s", b.alternate(b.throughput(local, download))[0].median(), target{atLeast: 20})
}

// delay copies one direction, 50 ms late.
func delay(to, from net.Conn) {
	type parcel struct {
		data []byte
		due  time.Time
	}
	queue := make(chan parcel, 4096)
	together(2, func(i int) {
		if i == 0 {
			defer close(queue)
			for buffer := make([]byte, 256<<10); ; {
				n, err := from.Read(buffer)
				if err != nil {
					return
				}
				queue <- parcel{append([]byte(nil), buffer[:n]...), time.Now().Add(50 * time.Millisecond)}
			}
		}
		defer to.Close()
		for p := range queue {
			time.Sleep(time.Until(p.due))
			_, _ = to.Write(p.data) // a failure shows as a corrupt stream
		}
	})
}

func (b *bench) idleChannels() {
	host, local := b.tunnel("ws", b.farEnd(b.span), direct)
	report("An idle channel on the host, at 1,000", " KiB", each(host, local, 1000, echoes()), target{atMost: 32})
}
