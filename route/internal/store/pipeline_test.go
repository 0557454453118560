package store

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/scripts/pgtest"
)

// freezingAfter returns a URL that leads to the same server, but only for so many bytes of each connection.
func freezingAfter(t *testing.T, bytes int64, serverURL string) string {
	server, err := url.Parse(serverURL)
	check(t, err)
	door, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	var carrying sync.WaitGroup
	t.Cleanup(carrying.Wait)
	t.Cleanup(func() { check(t, door.Close()) })
	carrying.Go(func() {
		for near, err := door.Accept(); err == nil; near, err = door.Accept() {
			far, err := net.Dial("tcp", server.Host)
			if err != nil {
				t.Error(err, near.Close())
				continue
			}
			carrying.Go(func() {
				defer far.Close()
				_, _ = io.CopyN(far, near, bytes)
				_, _ = io.Copy(io.Discard, near)
			})
			carrying.Go(func() {
				defer near.Close()
				_, _ = io.Copy(near, far)
			})
		}
	})
	return strings.Replace(serverURL, server.Host, door.Addr().String(), 1)
}

func TestANodeThatFreezesWhileItSendsACommitLosesItsLocks(t *testing.T) {
	t.Parallel()
	s := inPostgres(freezingAfter(t, 256<<10, pgtest.For(t).NewSchema(t))).open(t)
	removed, saved := Key{"acme", "n", "a"}, Key{"acme", "n", "b"}
	var limit context.Context
	err := s.Transact(30*time.Second, func(ctx context.Context, tx *Tx) error {
		limit = ctx
		ledger, err := tx.OpenLedger(ctx, map[Key]bool{removed: false, saved: false})
		if err != nil {
			return err
		}
		ledger.Set(saved, Entry{Value: strings.Repeat("1", 512<<10)})
		if err := tx.exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '100ms'`); err != nil {
			return err
		}
		return tx.SaveLedger(ctx, ledger)
	})
	if !errors.Is(err, ErrUnavailable) || errors.Is(limit.Err(), context.DeadlineExceeded) {
		t.Errorf("the server did not end the transaction: %v, %v", err, limit.Err())
	}
}
