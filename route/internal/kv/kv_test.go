package kv

import (
	"errors"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/txco/txco/route/internal/store"
)

func TestAWriteToALockedStoreSaysSo(t *testing.T) {
	s, err := store.OpenSQLite(t.Context(), "", zap.NewNop())
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	k := Open(s, 0, time.Now, zap.NewNop())
	defer k.Close()
	k.timeout = 10 * time.Millisecond
	if err := s.Update(t.Context(), func(*store.Tx) error { // holds the one writer
		return k.Put(t.Context(), store.Key{Tenant: "default", Namespace: "n", Name: "k"}, store.Entry{})
	}); !errors.Is(err, store.ErrUnavailable) {
		t.Error(err)
	}
}
