package http

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/txco/txco/route/internal/sink"
)

const (
	// maxAnswerBytes is how much of a response is read. A longer one costs its connection.
	maxAnswerBytes = 64 << 10
	// maxQuotedBytes is more than the tenant is shown, so that a secret is redacted before it is cut.
	maxQuotedBytes = 4 << 10
)

// wantsTLS matches the 400 with which Go, nginx and Apache answer plain HTTP on a port for TLS. No record is to blame for that.
var wantsTLS = regexp.MustCompile(`HTTP request to an HTTPS server|plain HTTP request was sent to HTTPS port|plain HTTP to an SSL-enabled server`)

// wantsClientCert matches the 400 with which nginx answers a missing or bad client certificate.
// It is anchored, since other answers may repeat a record.
var wantsClientCert = regexp.MustCompile(`^<html>\s*<head><title>400 (No required SSL certificate was sent|The SSL certificate error)`)

// outcome reads a response, and returns nil if it acknowledges the request.
func outcome(response *http.Response, target *url.URL) error {
	code := response.StatusCode
	var body []byte
	if code != http.StatusSwitchingProtocols { // whose Body is the connection itself, which no timeout would end
		body, _ = io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes)) // the status alone decides
	}
	if code/100 == 2 {
		return nil
	}
	status := strings.TrimSpace(fmt.Sprintf("%s answered %d %s", target.Host, code, http.StatusText(code)))
	switch {
	case code == http.StatusBadRequest && target.Scheme == "http" && wantsTLS.Match(body):
		return fmt.Errorf("%s speaks TLS; write https:// in the sink's URL", target.Host)
	case code == http.StatusBadRequest && wantsClientCert.Match(body):
		return fmt.Errorf("%s wants a client certificate; put one that it trusts, and that has not expired, in secrets.client_cert", target.Host)
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity:
		return sink.Refuse("%s%s", status, quote(body, target))
	}
	err := fmt.Errorf("%s; %s%s", status, fixFor(code), quote(body, target))
	if after := retryAfter(response.Header.Get("Retry-After")); after > 0 {
		return &sink.Busy{Err: err, After: after}
	}
	return err
}

func fixFor(code int) string {
	switch {
	case code/100 == 3:
		return "a sink follows no redirect, so give it the URL that this one leads to"
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return "check the credentials in the sink's secrets"
	case code == http.StatusNotFound || code == http.StatusMethodNotAllowed || code == http.StatusGone:
		return "check that the path in the sink's URL is one that takes a POST"
	case code == http.StatusUnsupportedMediaType:
		return "check the sink's format, or give it a Content-Type in headers"
	case code == http.StatusTooManyRequests:
		return "raise the service's rate limit if the sink stays behind"
	}
	return "see the service's log"
}

// quote returns the start of an answer, to end a message with. Services repeat the path and the
// query, which may be credentials, so those are left out.
func quote(body []byte, target *url.URL) string {
	text := string(body)
	for _, private := range []string{target.RawQuery, target.EscapedPath(), target.Path} {
		if len(private) > len("/") {
			text = strings.ReplaceAll(text, private, "…")
		}
	}
	text = strings.TrimSpace(text[:min(len(text), maxQuotedBytes)])
	if text == "" {
		return ""
	}
	return ". It said: " + text
}

// retryAfter returns the wait that a Retry-After header asks for, in seconds or until a date.
func retryAfter(header string) time.Duration {
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	seconds, _ := strconv.ParseUint(header, 10, 32) // 0 if it is no number, and the greatest if it is too great
	return time.Duration(seconds) * time.Second
}

// explain adds the fix to a failure that came before any response.
func explain(err error, host string) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted; check the host's name, or put its CA in secrets.ca: %w", host, err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("%s does not speak TLS; check the port, or write http:// in the sink's URL", host)
	}
	return fmt.Errorf("no answer from %s; check the sink's URL, and that the service is up: %w", host, err)
}
