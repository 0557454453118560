package admin

import (
	"bytes"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// slowDisk takes a while over each write.
type slowDisk struct{ got bytes.Buffer }

func (d *slowDisk) Write(p []byte) (int, error) {
	time.Sleep(streamWriteTimeout / 8)
	return d.got.Write(p)
}

func TestABackupOutlastsTimeouts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newTraced(t)
		for _, key := range "abcdefghijklmnopqrst" {
			if err := f.client.SetEntry(t.Context(), "n", string(key), []byte(`"`+string(bytes.Repeat([]byte("x"), 60000))+`"`), 0); err != nil {
				t.Fatal(err)
			}
		}
		api := f.server.Handler
		f.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * requestTimeout) // as the copy of a large store would
			api.ServeHTTP(w, r)
		})
		var disk slowDisk
		start := time.Now()
		_, err := f.client.Backup(t.Context(), &disk)
		if took := time.Since(start); err != nil || took < 3*requestTimeout || !bytes.HasPrefix(disk.got.Bytes(), []byte("SQLite format 3")) {
			t.Errorf("got %d bytes in %v, then %v", disk.got.Len(), took, err)
		}
	})
}

// writerFunc is an io.Writer that takes everything.
type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestABackupEndsWhenItsTokenIsReplaced(t *testing.T) {
	for token, wantEnd := range map[string]bool{operatorToken: false, "another token": true} {
		synctest.Test(t, func(t *testing.T) {
			f, operator := newTraced(t), NewOperatorToken(operatorToken)
			api := NewRemoteServer(f.options, operator).Handler
			f.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				r.Header.Set("Authorization", "Bearer "+operatorToken)
				api.ServeHTTP(w, r)
			})
			size, err := f.client.Backup(t.Context(), writerFunc(func() {
				operator.Set(token)
				synctest.Wait()
			}))
			if (err != nil) != wantEnd {
				t.Errorf("with %q, got %d bytes and %v", token, size, err)
			}
		})
	}
}
