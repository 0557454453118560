package txcl

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/txco/txco/route/internal/txcl/builtin"
	"github.com/txco/txco/route/internal/txcl/resolve"
	"github.com/txco/txco/route/internal/txcl/syntax"
)

var (
	errPasswordInURL = errors.New(`a password does not belong in the rules, which are kept in every version; ` +
		`store it with txco secrets set NAME, and write secrets.password.secret = "NAME"`)
	errUnixSocket = errors.New("a sink cannot use a Unix socket; give the URL a host and a port")

	// writtenPassword finds a password in a URL's user or query, or in an option, even if the URL is malformed.
	writtenPassword = regexp.MustCompile(`(?i)://[^/:"\n]*:((?:[^"\\\n]|\\.)*)@|password *= *"?((?:[^"\\\n]|\\.)*)`)
)

// fileParameters are those with which a PostgreSQL URL names a file, each with what to do instead.
var fileParameters = map[string]string{
	"sslrootcert": "store the certificates as a secret, and name it in secrets.ca.secret",
	"sslcert":     "store the certificate and its key as a secret, and name it in secrets.client_cert.secret",
	"sslkey":      "store the certificate and its key as a secret, and name it in secrets.client_cert.secret",
	"passfile":    "store the password as a secret, and name it in secrets.password.secret",
	"service":     "write the host, the user and the database in the URL",
	"servicefile": "write the host, the user and the database in the URL",
}

// checkSinkURL returns what is wrong with a sink's URL, which needs no host if a secret replaces it. The
// error repeats no value from the URL.
func checkSinkURL(kind *builtin.SinkKind, at syntax.Pos, text string, replaced bool) error {
	u, err := url.Parse(text)
	switch {
	case err != nil && writtenPassword.MatchString(text):
		return errPasswordInURL
	case err != nil && strings.Contains(strings.ToLower(text), "%2f"):
		return errUnixSocket
	case err != nil || !utf8.ValidString(text) || !isPort(u.Port()):
		return fmt.Errorf("the URL is malformed; write one such as %q", kind.Example)
	}
	query := u.Query()
	if _, has := u.User.Password(); has {
		return errPasswordInURL
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch lower := strings.ToLower(name); {
		case lower == "password" || lower == "sslpassword":
			return errPasswordInURL
		case kind.Parameters == nil || slices.Contains(kind.Parameters, name):
		case lower == "host" && strings.ContainsAny(query.Get(name), "/@"):
			return errUnixSocket
		case fileParameters[lower] != "":
			return fmt.Errorf("%s names a file, and a sink reads none; %s", lower, fileParameters[lower])
		default:
			hint := syntax.Suggest("", name, kind.Parameters).Or("; leave it out")
			hint.Fix.From = at + syntax.Pos(strings.IndexByte(text, '?'))
			return syntax.Errorf(at, "the URL cannot have the parameter %.40q%s", name, hint)
		}
	}
	switch {
	case replaced:
	case u.Hostname() == "":
		return fmt.Errorf(`the URL has no host; write one such as %q, or store it as a secret and write secrets.url.secret = "NAME"`, kind.Example)
	case kind.Name == "postgres" && u.User.Username() == "" && query.Get("user") == "":
		return fmt.Errorf("the URL names no user; write one such as %q", kind.Example)
	}
	return nil
}

// isPort reports whether the port of a URL is absent or in range.
func isPort(port string) bool {
	n, err := strconv.ParseUint(port, 10, 16)
	return port == "" || err == nil && n > 0
}

// hidePasswords returns a file's text with stars over any password that its sinks spell out, so that
// no diagnostic shows one.
func hidePasswords(text string, sinks []*resolve.Sink) string {
	if len(sinks) == 0 {
		return text
	}
	hidden := []byte(text)
	for _, sink := range sinks {
		part := hidden[sink.Span.Start:sink.Span.End]
		for _, match := range writtenPassword.FindAllSubmatchIndex(part, -1) {
			for i := max(match[2], match[4]); i < max(match[3], match[5]); i++ { // of the one group that matched
				part[i] = '*'
			}
		}
	}
	return string(hidden)
}
