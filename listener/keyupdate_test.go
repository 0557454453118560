package listener

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/txco/txco/route/control"
)

// rekeyer writes a client's TLS 1.3 records itself, since crypto/tls never asks for new keys.
type rekeyer struct {
	*client
	suite  uint16
	secret []byte
	serial uint64
}

func (n *node) enterToRekey() *rekeyer {
	var keys strings.Builder
	c := n.dial()
	c.handshake(c.socket, &tls.Config{KeyLogWriter: &keys})
	secret := regexp.MustCompile(`CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)`).FindStringSubmatch(keys.String())[1]
	return &rekeyer{client: c, suite: c.conn.(*tls.Conn).ConnectionState().CipherSuite, secret: must(hex.DecodeString(secret))}
}

// expand is HKDF-Expand-Label of RFC 8446.
func (r *rekeyer) expand(label string, size int) []byte {
	label = "tls13 " + label
	return must(hkdf.Expand(sha256.New, r.secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size))
}

func (r *rekeyer) aead() cipher.AEAD {
	if r.suite == tls.TLS_CHACHA20_POLY1305_SHA256 {
		return must(chacha20poly1305.New(r.expand("key", 32)))
	}
	return must(cipher.NewGCM(must(aes.NewCipher(r.expand("key", 16)))))
}

// record seals content, whose last byte is its type.
func (r *rekeyer) record(content string) []byte {
	aead, nonce := r.aead(), r.expand("iv", 12)
	binary.BigEndian.PutUint64(nonce[4:], binary.BigEndian.Uint64(nonce[4:])^r.serial)
	r.serial++
	head := binary.BigEndian.AppendUint16([]byte{0x17, 3, 3}, uint16(len(content)+aead.Overhead()))
	return append(head, aead.Seal(nil, nonce, []byte(content), head)...)
}

// rekeyAndSend asks the node to change its keys, and sends text under new ones.
func (r *rekeyer) rekeyAndSend(text string) error {
	const keyUpdate, applicationData = "\x18\x00\x00\x01\x01\x16", "\x17"
	records := r.record(keyUpdate)
	r.secret, r.serial = r.expand("traffic upd", sha256.Size), 0
	_, err := r.socket.Write(append(records, r.record(text+applicationData)...))
	return err
}

func TestAClientMayAskForNewKeysLongAfterItsLastReply(t *testing.T) {
	t.Parallel()
	const timeout = 3 * time.Second
	n := start(t, setup{options: ";self-signed", tune: func(o *Options, _ *control.Options) { o.RespTimeout = timeout }})
	c := n.enterToRekey()
	check(t, c.rekeyAndSend("a\n"))
	c.expect("hello\na\n")
	time.Sleep(timeout + timeout/10) // past the deadline of that reply
	check(t, c.rekeyAndSend("b\n"))
	c.expect("b\n")
}

func TestAClientThatAsksForNewKeysAndNeverReadsIsClosed(t *testing.T) {
	t.Parallel()
	n := start(t, setup{options: ";self-signed", tune: func(o *Options, _ *control.Options) { o.RespTimeout = time.Second }})
	c := n.enterToRekey()
	c.expect("hello\n")
	served := n.server.roster.list()[0].stream.socket.(*net.TCPConn)
	check(t, errors.Join(c.socket.SetReadBuffer(1), served.SetWriteBuffer(1)))
	var err error
	for err == nil {
		err = c.rekeyAndSend("x")
	}
	if !peerLeft(err) {
		t.Fatalf("the node has kept the connection: %v", err)
	}
	n.closed(reasonStalled)
}
