package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/txco/txco/route/internal/sink"
)

func TestBatchIsInsertedOnce(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	d := f.open()
	f.mustSend(d, batchOf(1, `{"a":1}`, `{"a":2}`))
	wantAhead(t, send(t.Context(), d, batchOf(1, `{"a":1}`, `{"a":2}`)), 2)
	wantAhead(t, send(t.Context(), d, batchOf(2, `{"a":2}`, `"refused"`)), 2)
	wantError(t, send(t.Context(), d, batchOf(3, `{"a":3}`, `{}`, `{"a":"x"}`)), true, "22P02")
	f.mustSend(d, batchOf(3, `{"a":3}`))
	rewound := batchOf(1, `{"a":1}`)
	rewound.Epoch = "again"
	f.mustSend(d, rewound)
	f.want("SELECT a FROM t", "(1) (2) (3) (1)")
}

func TestSinkAddedAgainAfterARewindRepeatsNothing(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	f.mustSend(f.open(), batchOf(1, `{"a":1}`))
	rewound := batchOf(1, `{"a":1}`, `{"a":2}`)
	rewound.Epoch += "-pass"
	f.mustSend(f.open(), rewound)

	added := f.open()
	wantAhead(t, send(t.Context(), added, batchOf(1, `{"a":1}`)), 2)
	wantAhead(t, send(t.Context(), added, batchOf(2, `{"a":2}`, `{"a":3}`)), 2)
	f.mustSend(added, batchOf(3, `{"a":3}`))
	f.want("SELECT a FROM t", "(1) (1) (2) (3)")
}

func TestNodesThatRaceInsertOnce(t *testing.T) {
	const batches = 30
	f := newFixture(t, "CREATE TABLE t (a int)")
	var nodes errgroup.Group
	for range 4 {
		d := f.open()
		nodes.Go(func() error {
			for i := range int64(batches) {
				err := send(t.Context(), d, batchOf(i+1, fmt.Sprintf(`{"a":%d}`, i)))
				if _, ahead := errors.AsType[*sink.Ahead](err); err != nil && !ahead {
					return err
				}
			}
			return nil
		})
	}
	if err := nodes.Wait(); err != nil {
		t.Fatal(err)
	}
	f.want("SELECT count(*), count(DISTINCT a) FROM t", fmt.Sprintf("(%d,%[1]d)", batches))
}

// commitLoser is a connection that breaks when the answer to a COMMIT arrives.
type commitLoser struct{ net.Conn }

func (c commitLoser) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if bytes.Contains(p[:n], []byte("COMMIT\x00")) {
		return 0, errors.New("the answer is lost")
	}
	return n, err
}

func TestLostAnswerToCommit(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	retry, dial := f.open(), f.Dial
	f.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := dial(ctx, address)
		return commitLoser{conn}, err
	}
	batch := batchOf(1, `{"a":1}`, `{"a":2}`)
	wantError(t, send(t.Context(), f.open(), batch), false, "connection to the database broke")
	wantAhead(t, send(t.Context(), retry, batch), 2)
	f.want("SELECT a FROM t", "(1) (2)")
}

func TestTrialKeepsNothing(t *testing.T) {
	f := newFixture(t, "CREATE TABLE known (a int PRIMARY KEY); INSERT INTO known VALUES (1); CREATE TABLE t (a int REFERENCES known INITIALLY DEFERRED)")
	d, good, bad := f.open(), batchOf(1, `{"a":1}`), batchOf(1, `{"a":2}`)
	wantError(t, send(t.Context(), d, bad), true, "foreign key")
	good.Trial, bad.Trial = true, true
	wantError(t, send(t.Context(), d, bad), true, "foreign key")
	f.mustSend(d, good)
	f.want("SELECT a FROM t UNION ALL SELECT position FROM txco_sinks", "")
}

func TestOldEpochsAreForgotten(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	d := f.open()
	f.ID = "acme/gps/other"
	f.mustSend(f.open(), batchOf(1, `{}`))
	for i := range keptEpochs + 5 {
		batch := batchOf(1, `{}`)
		batch.Epoch = fmt.Sprintf("%03d", i)
		f.mustSend(d, batch)
	}
	f.want("SELECT count(*), min(epoch) FROM txco_sinks GROUP BY sink ORDER BY sink", fmt.Sprintf("(%d,005) (1,e)", keptEpochs))
}

func TestErrorsGiveTheSQLThatMendsThem(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	user := f.schema
	f.exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'p'; GRANT USAGE ON SCHEMA %[1]s TO %[1]s", user))
	f.Target.User = url.UserPassword(user, "p")
	try := func() error { return send(t.Context(), f.open(), batchOf(1, `{"a":1}`)) }
	mend := func(cause string) {
		err := try()
		wantError(t, err, false, cause)
		_, statements, _ := strings.Cut(fmt.Sprint(err), "run: ")
		f.exec(statements)
	}
	mend("may not create")
	f.exec("REVOKE DELETE ON txco_sinks FROM " + user)
	mend("may not keep")
	wantError(t, try(), false, "INSERT on the table")
	f.exec("GRANT INSERT ON t TO " + user)
	if err := try(); err != nil {
		t.Error(err)
	}
}

func TestClosedConnectionIsReplaced(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	f.Target.RawQuery += "&application_name=" + f.schema
	d := f.open()
	f.mustSend(d, batchOf(1, `{"a":1}`))
	// The backend has the signal before the next batch, and so runs none of that.
	f.want("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = current_schema", "(t)")
	f.mustSend(d, batchOf(2, `{"a":2}`))
}

// staller is a connection that stops halfway through sending an insert.
type staller struct {
	net.Conn
	stalled, resume chan struct{}
}

func (c staller) Write(p []byte) (int, error) {
	at := bytes.Index(p, []byte(`{1}`))
	if at < 0 {
		return c.Conn.Write(p)
	}
	n, _ := c.Conn.Write(p[:at])
	close(c.stalled)
	<-c.resume
	rest, err := c.Conn.Write(p[at:])
	return n + rest, err
}

func TestStalledNodeHoldsUpNoOther(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	successor, dial := f.open(), f.Dial
	stalled, resume := make(chan struct{}), make(chan struct{})
	f.Dial = func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := dial(ctx, address)
		return staller{conn, stalled, resume}, err
	}
	d := f.open()
	var node errgroup.Group
	node.Go(func() error { return send(t.Context(), d, batchOf(1, `{"a":1}`)) })
	<-stalled
	f.mustSend(successor, batchOf(1, `{"a":1}`))
	close(resume)
	wantAhead(t, node.Wait(), 1)
	f.want("SELECT a FROM t", "(1)")
}

func TestSendEndsWithItsContext(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (a int)")
	d := f.open()
	f.mustSend(d, batchOf(1, `{"a":1}`))
	f.exec("BEGIN; LOCK t")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := send(ctx, d, batchOf(2, `{"a":2}`)); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
}
