//go:build unix

package listener

import (
	"crypto/tls"
	"runtime"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/channel/ending"
)

// The kernel tells of a reset once. If the closing alert is told, the client's input seems to end well.
func TestAResetThatTheClosingAlertMeetsIsNoEndOfInput(t *testing.T) {
	var sockets pairs
	defer sockets.close()
	client, near, err := sockets.take()
	check(t, err)
	defer near.Close()
	backend, far, err := sockets.take()
	check(t, err)
	defer backend.Close()
	defer far.Close()

	secured := tls.Server(&underTLS{Conn: near}, &tls.Config{Certificates: []tls.Certificate{*issue("node", nil)}})
	var handshake errgroup.Group
	handshake.Go(secured.Handshake)
	check(t, tls.Client(client, &tls.Config{InsecureSkipVerify: true}).Handshake())
	check(t, handshake.Wait())
	c := &conn{listener: new(listener), stream: stream{socket: near, conn: secured}}
	inward, outward := c.flows(far)

	ending.Abort(client)
	for err == nil { // until the reset has come
		runtime.Gosched()
		_, err = inward.from.Judge()
	}
	check(t, backend.CloseWrite())
	if _, err := outward.run(); err == nil {
		t.Fatal("the alert was sent to a client that had reset")
	}
	if _, err := inward.run(); err == nil {
		_, end := backend.Read(make([]byte, 1))
		t.Errorf("the reset passed for the end of the input, and the backend read %v", end)
	}
}
