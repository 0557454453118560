package admin

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/lang"
)

// newAppending returns a traced whose every run appends a kilobyte to the stream log.
func newAppending(t *testing.T) *traced {
	f := newTraced(t)
	text := `WITH stream = "log", value = "` + strings.Repeat("x", 1000) + `" EXEC "txco://stream/append"`
	if _, err := f.client.Push(t.Context(), []lang.Source{rule("s", text)}); err != nil {
		t.Fatal(err)
	}
	return f
}

// follow starts a follower that reads no faster than its positions are received.
func follow(ctx context.Context, c *Client, stream string, o control.ReadOptions) (<-chan int64, <-chan error) {
	positions, ended := make(chan int64), make(chan error, 1)
	o.Follow = true
	go func() {
		defer close(positions)
		ended <- c.ReadStream(ctx, stream, o, func(r control.Record) error {
			positions <- r.Position
			return nil
		})
	}()
	return positions, ended
}

func TestAFollowerThatIsCutOffCanGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newAppending(t)
		positions, ended := follow(t.Context(), f.client, "log", control.ReadOptions{})
		time.Sleep(2 * requestTimeout) // with no stream
		f.run(1)
		last := <-positions
		time.Sleep(2 * requestTimeout) // with no records
		f.run(99)
		time.Sleep(streamWriteTimeout + time.Second) // unread
		for position := range positions {
			last = position
		}
		cut, ok := errors.AsType[CutOffError](<-ended)
		if !ok || last == 0 || last == 100 || cut.Rest.After != last || cut.Rest.Epoch == "" || !strings.Contains(cut.Error(), "went unread") {
			t.Fatalf("after %d: %+v", last, cut)
		}

		positions, ended = follow(t.Context(), f.client, "log", cut.Rest)
		for want := last + 1; want <= 100; want++ {
			if got := <-positions; got != want {
				t.Fatalf("got position %d, want %d", got, want)
			}
		}
		if err := f.server.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		if cut, ok := errors.AsType[CutOffError](<-ended); !ok || cut.Rest.After != 100 || !strings.Contains(cut.Error(), "has stopped") {
			t.Errorf("at shutdown: %+v", cut)
		}
	})
}

func TestReadersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newAppending(t)
		start := func(ctx context.Context) <-chan error {
			_, ended := follow(ctx, f.client, "log", control.ReadOptions{})
			synctest.Wait()
			return ended
		}
		first, leave := context.WithCancel(t.Context())
		start(first)
		for range maxReaders - 1 {
			start(t.Context())
		}
		if err := <-start(t.Context()); !strings.Contains(err.Error(), "stop one") {
			t.Errorf("one reader too many: %v", err)
		}
		leave()
		synctest.Wait()
		if ended := start(t.Context()); len(ended) > 0 {
			t.Errorf("a place was not freed: %v", <-ended)
		}
	})
}

func TestAFollowerDoesNotOutliveItsToken(t *testing.T) {
	n, operator := newShared(t), NewOperatorToken(operatorToken)
	n.url = n.serve(NewRemoteServer(n.options, operator))
	for token, revoke := range map[string]func(){
		operatorToken: func() { operator.Set("another token") },
		n.token: func() {
			_, err := n.options.Control.Tokens.Revoke(t.Context(), "acme", "")
			n.must(err)
		},
	} {
		positions, ended := follow(t.Context(), n.client(token).For("acme"), "log", control.ReadOptions{})
		<-positions
		revoke()
		if cut, ok := errors.AsType[CutOffError](<-ended); !ok || !strings.Contains(cut.Error(), "token") {
			t.Errorf("ended with %+v", cut)
		}
	}
}

func TestABadReadIsRefused(t *testing.T) {
	n := newShared(t)
	for query, want := range map[string]int{
		"stream=log&after=1": 200, "stream=log&after=2": 409, "stream=log&epoch=other": 409, "stream=private": 404, "": 400,
		"stream=log&after=-1": 400, "stream=log&after=x": 400, "stream=log&follow=maybe": 400,
		"follow=true": 400, "stream=no+name&follow=true": 400,
	} {
		if status, answer := n.ask(n.token, http.MethodGet+" "+readStream.path+"?"+query, ""); status != want {
			t.Errorf("with ?%s: got %d %s, want %d", query, status, answer, want)
		}
	}
}
