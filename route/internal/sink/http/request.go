package http

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/txco/txco/route/internal/sink"
	"github.com/txco/txco/route/internal/stream"
)

// request is the part of a POST that is the same in every try.
type request struct {
	epoch, positions, key string
	body                  []byte
}

func (d *destination) newRequest(epoch string, records []stream.Record) request {
	r := request{
		epoch:     epoch,
		positions: fmt.Sprintf("%d-%d", records[0].Position, records[len(records)-1].Position),
		body:      encode(d.config.Format, records),
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %s\n", d.config.ID, r.epoch, r.positions)
	hash.Write(r.body)
	r.key = hex.EncodeToString(hash.Sum(nil)[:16])
	return r
}

func encode(format string, records []stream.Record) []byte {
	values := make([][]byte, len(records))
	for i, r := range records {
		values[i] = r.Value
	}
	switch format {
	case "single":
		return values[0]
	case "lines":
		return bytes.Join(append(values, nil), []byte("\n"))
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(",")))
}

// commonHeader returns the headers that no batch changes. The sink's own replace the defaults.
func commonHeader(c sink.Config) (http.Header, error) {
	defaults := http.Request{Header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {c.UserAgent}}}
	if user := c.Target.User; user != nil {
		password, _ := user.Password()
		defaults.SetBasicAuth(user.Username(), password)
	}
	header := defaults.Header
	if c.Format == "lines" {
		header.Set("Content-Type", "application/x-ndjson")
	}
	for _, h := range c.Headers {
		text := strings.TrimSpace(h.Text)
		if !httpguts.ValidHeaderFieldName(h.Name) || !httpguts.ValidHeaderFieldValue(text) {
			return nil, fmt.Errorf("the header %q has a character that HTTP does not allow, such as a line break; take that out of the header or its secret", h.Name)
		}
		header.Set(h.Name, text)
	}
	return header, nil
}

func (d *destination) httpRequest(r request) *http.Request {
	header := d.header.Clone()
	// With this header and GetBody, net/http tries again if a kept connection turns out to be closed.
	header.Set("Idempotency-Key", r.key)
	header.Set("Txco-Positions", r.positions)
	header.Set("Txco-Epoch", r.epoch)
	if d.signer != nil {
		d.signer.sign(header, r, time.Now())
	}
	body := func() io.ReadCloser { return io.NopCloser(bytes.NewReader(r.body)) }
	return &http.Request{
		Method: http.MethodPost, URL: d.config.Target, Host: header.Get("Host"), Header: header,
		ContentLength: int64(len(r.body)), Body: body(), GetBody: func() (io.ReadCloser, error) { return body(), nil },
	}
}

// signer is a key that signs requests as Standard Webhooks specifies.
type signer []byte

func newSigner(secret string) (signer, error) {
	if secret == "" {
		return nil, nil
	}
	encoded := strings.TrimPrefix(strings.TrimSpace(secret), "whsec_")
	key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil || len(key) == 0 {
		return nil, errors.New("the secret in secrets.sign must be whsec_ and then a key in base64; make one with echo whsec_$(openssl rand -base64 32)")
	}
	return key, nil
}

func (s signer) sign(header http.Header, r request, now time.Time) {
	timestamp := strconv.FormatInt(now.Unix(), 10)
	mac := hmac.New(sha256.New, s)
	fmt.Fprintf(mac, "%s.%s.", r.key, timestamp)
	mac.Write(r.body)
	header.Set("Webhook-Id", r.key)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
