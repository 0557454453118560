package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/txco/txco/channel"
	"github.com/txco/txco/scripts/internal/rig"
)

// tunnelled runs a transfer beside two ordinary ones, which it must not disturb.
func tunnelled(v *visit, t *transfer) error {
	return overTunnel(v, []*transfer{t, v.newTransfer(), v.newTransfer()})
}

// vanish resets the connection that carries two transfers, at any point in them.
func vanish(v *visit) error {
	transfers := []*transfer{v.newTransfer(), v.newTransfer()}
	defer time.AfterFunc(time.Duration(v.size(50_000))*time.Microsecond, v.conn.Reset).Stop()
	if err := overTunnel(v, transfers); errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	return nil
}

// overTunnel runs transfers at once, each on a channel of the visit's connection.
func overTunnel(v *visit, transfers []*transfer) error {
	ctx, lost := context.WithTimeout(context.Background(), waitLimit)
	defer lost()
	if err := v.conn.SetDeadline(time.Time{}); err != nil { // each transfer has its own
		return err
	}
	// A client dials for itself, so it is led to the visit's connection, once.
	var used atomic.Bool
	addr, stop, err := rig.Listen(func(near *net.TCPConn) {
		if !used.Swap(true) {
			splice(near, v.conn, lost)
		}
	})
	if err != nil {
		return err
	}
	defer stop()
	client, err := channel.NewClient(channel.ClientOptions{URL: "ws://" + addr, Token: token, Limits: channel.Limits{ConnectTimeout: waitLimit, LingerTimeout: waitLimit}})
	if err != nil {
		return err
	}

	errs := make([]error, len(transfers))
	var all sync.WaitGroup
	for i, t := range transfers {
		all.Go(func() {
			conn, err := client.Dial(ctx, v.backend)
			if err == nil {
				defer conn.Close()
				err = t.run(conn)
			}
			errs[i] = err
		})
	}
	all.Wait()
	return errors.Join(append(errs, client.Close())...)
}

// splice copies both ways until either ends.
func splice(near *net.TCPConn, far *link, ended func()) {
	var both sync.WaitGroup
	for _, way := range [][2]net.Conn{{near, far}, {far, near}} {
		both.Go(func() {
			_, _ = io.Copy(way[0], way[1]) // the client reports what matters of it
			near.Close()
			far.socket.Close()
			ended()
		})
	}
	both.Wait()
}

// junkMessages upgrades properly, and sends WebSocket messages that make no sense,
// then bytes that are no message.
func junkMessages(v *visit) error {
	text := fmt.Appendf(nil, "GET /?tkn=%s HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n", token)
	if _, err := v.conn.Write(text); err != nil {
		return err
	}
	var status [len("HTTP/1.1 101")]byte
	if _, err := io.ReadFull(v.conn, status[:]); err != nil || string(status[:]) != "HTTP/1.1 101" {
		return errors.Join(fmt.Errorf("the upgrade got %q", status), err)
	}
	text = nil
	methods := []string{"initialize", "createTcpConnection", "subscribe", "tcp/data", "channel/frame", "channel/credit", "nonsense"}
	for id := range v.size(50) {
		message := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":{"channel":"ahp-tcp:%x"}}`, id, methods[v.rng.IntN(len(methods))], v.noise(2))
		if v.rng.IntN(2) == 0 {
			message[v.rng.IntN(len(message))] = byte(v.rng.IntN(128))
		}
		text = append(append(text, 0x81, 0x80|byte(len(message)), 0, 0, 0, 0), message...) // text, under a mask of zeros
	}
	_, _ = v.conn.Write(append(text, v.noise(v.size(1000))...)) // being cut off is a fair answer
	_ = v.conn.CloseWrite()
	return v.awaitEnd()
}
