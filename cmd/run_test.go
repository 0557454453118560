//go:build unix

package cmd

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestExamples(t *testing.T) {
	s := newSite(t)
	folders, err := filepath.Glob("../docs/examples/*/OPS")
	if err != nil || len(folders) == 0 {
		t.Fatal("no examples", err)
	}
	for _, folder := range folders {
		dir, err := filepath.Abs(filepath.Dir(folder))
		s.must(err)
		if out := s.run("lint", dir); !strings.HasSuffix(out, " 0 warnings\n") {
			t.Error(out)
		}
		// Relays take no transcripts, and have tests of their own.
		if name := filepath.Base(dir); name != "preview" && name != "bastion" {
			s.run("test", dir)
		}
	}
}

func TestRunAnswersAsItIsTypedAt(t *testing.T) {
	s := newSite(t)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"admitted":%t}`, r.Header.Get("Key") == "hunter2")
	}))
	defer service.Close()
	s.run("init", "shop")
	s.write("OPS/shop/_tcp/200/call.txcl", `WHEN @client.text == "call" WITH secrets.headers.Key.secret = "KEY" EXEC "`+service.URL+`"`)
	s.write("seed", "secret KEY hunter2\r\n")

	c := s.command("run", "shop", "--seed", "seed", "--trace")
	stdin, err := c.StdinPipe()
	s.must(err)
	p := s.launch(c)
	p.stdout.await("^hello\n")
	for _, exchange := range [][2]string{{"call\n", `^\{"admitted":true\}\n`}, {"quit\n", "^bye\n"}} {
		_, err := io.WriteString(stdin, exchange[0])
		s.must(err)
		p.stdout.await(exchange[1])
	}
	select {
	case <-p.done:
	case <-time.After(patience):
		t.Fatal("it waits for more input after the rules hung up")
	}
	if trace := p.stderr.String(); !c.ProcessState.Success() || !strings.Contains(trace, "EXEC "+service.URL) || strings.Contains(trace, "hunter2") {
		t.Errorf("%v, with the trace:\n%s", c.ProcessState, trace)
	}
}
