package cmd

import (
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/txco/txco/scripts/pgtest"
)

func TestTheReadmesExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("wialon")
	rules, err := os.ReadFile(s.path("OPS/wialon/_tcp/wialon.txcl"))
	s.must(err)
	pages := manual(t)
	readme := pages["../README.md"]
	if !strings.Contains(readme, "```txcl\n"+string(rules)+"```") {
		t.Error("the README does not show the wialon example as it is")
	}
	session := regexp.MustCompile(`(?s)\$ printf '(.*?)' \| nc .*?\n(.*?)\$ go run \. streams read positions\n(.*?\n)`).FindStringSubmatch(readme)
	p := s.dev()
	tracker := s.dial(p.addrs["default"], "")
	tracker.send(strings.ReplaceAll(session[1], `\r\n`, "\r\n"))
	for reply := range strings.FieldsSeq(session[2]) {
		tracker.expect(reply + "\r")
	}
	if got := s.run("streams", "read", "positions"); got != session[3] {
		t.Errorf("the stream has %s; the README shows %s", got, session[3])
	}

	db := pgtest.For(t)
	pgtest.Exec(t, db.URL(), regexp.MustCompile(`CREATE TABLE [^']*`).FindString(pages["../docs/examples/wialon/README.md"]))
	target, err := url.Parse(db.URL())
	s.must(err)
	target.User = url.UserPassword(target.User.Username(), pgtest.Password)
	s.must(p.api().SetSecret(t.Context(), "DATABASE_URL", "", []byte(target.String())))
	p.awaitSinks()
	pgtest.Exec(t, db.URL(), `DO $$ BEGIN ASSERT (SELECT count(*) = 1 FROM positions WHERE id = '4711' AND lat = 52.52 AND time = '2026-03-04 12:30Z'); END $$`)
}
