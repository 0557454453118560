package admin

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"

	"go.uber.org/zap"
)

// getBackup answers with a copy of the store, not with JSON.
var getBackup = operation[none, none]{"GET", "/v1/backup", operatorOnly}

// digestTrailer follows a whole backup, with its SHA-256 in hex.
const digestTrailer = "Txco-Sha256"

// Backup writes a copy of the store to w, however long that takes, and returns its
// size. After an error, what was written is no backup.
func (c *Client) Backup(ctx context.Context, w io.Writer) (int64, error) {
	resp, err := send(ctx, c.patient(), getBackup, scope{}, none{}) // the daemon makes its copy before it answers
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	digest := sha256.New()
	size, err := io.Copy(io.MultiWriter(w, digest), resp.Body)
	if err != nil {
		return size, fmt.Errorf("the backup broke off after %d bytes: %w", size, err)
	}
	if resp.Trailer.Get(digestTrailer) != hex.EncodeToString(digest.Sum(nil)) {
		return size, errors.New("the backup's checksum is wrong or missing; if a proxy is in between, it must pass HTTP trailers on")
	}
	return size, nil
}

func (s *server) backup(w http.ResponseWriter, r *http.Request, _ scope) error {
	out, release := s.openStream(w, r)
	defer release()
	w.Header().Set("Content-Type", "application/vnd.sqlite3")
	w.Header().Set("Trailer", digestTrailer)
	digest := sha256.New()
	if err := s.Control.Store.Backup(r.Context(), io.MultiWriter(out, digest)); err != nil {
		if !out.begun {
			return err
		}
		s.Logger.Warn("backup broke off", zap.Error(err))
		panic(http.ErrAbortHandler) // an orderly end would pass for a whole backup
	}
	w.Header().Set(digestTrailer, hex.EncodeToString(digest.Sum(nil)))
	s.Logger.Info("backup sent")
	return nil
}
