//go:build unix

package cmd

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// namedBlock matches a block of the manual whose first line names its file.
var namedBlock = regexp.MustCompile("(?s)```(?:go\n//|txcl\n#) (\\S+)\n(.*?)```")

func TestTheManualsHandlerBuildsAndRuns(t *testing.T) {
	s := newSite(t)
	root, err := filepath.Abs("..")
	s.must(err)
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join(root, name))
		s.must(err)
		return string(text)
	}
	for _, block := range namedBlock.FindAllStringSubmatch(read("docs/handlers.md"), -1) {
		s.write(block[1], block[2])
	}
	// With txco's own requirements, the build needs nothing that is not here already.
	const module = "github.com/txco/txco"
	s.write("go.mod", strings.Replace(read("go.mod"), module, "example.com/framed", 1)+
		fmt.Sprintf("\nrequire %s v0.0.0\nreplace %[1]s => %q\n", module, root))
	s.write("go.sum", read("go.sum"))
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "framed", ".")
	build.Dir, build.Env = s.dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	framed := func(args ...string) *exec.Cmd {
		c := s.command(args...)
		c.Path = s.path("framed")
		return c
	}

	p := s.launch(framed("serve", "--tcp-listen-addrs", "127.0.0.1:0;handler=frame", "--ingress-listeners", "default=shop/_frame"))
	p.awaitReady()
	if o := s.finish(framed("push", "shop/_frame"), ""); o.code != 0 || strings.Contains(o.stdout+o.stderr, "warning") {
		t.Fatalf("exit code %d: %s%s", o.code, o.stdout, o.stderr)
	}
	const request, reply = "\x00\x00\x00\x03h\ni\x00\x00\x00\x00", "\x00\x00\x00\x03H\nI\x00\x00\x00\x03bye"
	c := s.dial(p.addrs["default"], "")
	c.send(request)
	if got := c.rest(); got != reply {
		t.Errorf("read %q; want %q", got, reply)
	}
	s.finish(framed("run", "shop/_frame"), request).printed(reply)

	c = s.dial(p.addrs["default"], "")
	c.send("\xff\xff\xff\xff")
	c.expectClose()
	p.stderr.await("is over --tcp-max-line-bytes")
}
