//go:build unix

package cmd

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestScripts(t *testing.T) {
	t.Parallel()
	shop, err := filepath.Abs("../docs/examples/shop")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			s := &site{TB: env.T().(testing.TB), dir: env.WorkDir, dataDir: filepath.Join(env.WorkDir, "data")}
			env.Values[siteKey{}] = s
			env.Setenv("TXCO_DATA_DIR", s.dataDir)
			env.Setenv("SHOP", shop)
			env.Setenv("ESC", "\x1b")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": scriptExits, "serve": scriptServe, "talk": scriptTalk},
	})
}

type siteKey struct{}

// exits CODE ARG... runs txco and checks its exit code.
func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	if err := ts.Exec("txco", args[1:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		code = exit.ExitCode()
	}
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// serve ARG... starts a daemon, sets $ADDR_name for each listener, and leaves
// the log of the boot in stdout.
func scriptServe(ts *testscript.TestScript, _ bool, args []string) {
	p := ts.Value(siteKey{}).(*site).start(append([]string{"serve"}, args...)...)
	ts.Defer(func() { p.stop(sigterm) })
	for name, addr := range p.addrs {
		ts.Setenv("ADDR_"+name, addr)
	}
	fmt.Fprint(ts.Stdout(), p.stderr)
}

// talk [HOSTNAME@]ADDR LINE... sends the lines, half-closes, and leaves all
// that came back in stdout.
func scriptTalk(ts *testscript.TestScript, _ bool, args []string) {
	hostname, addr, secure := strings.Cut(args[0], "@")
	if !secure {
		hostname, addr = "", args[0]
	}
	c := ts.Value(siteKey{}).(*site).dial(addr, hostname)
	defer c.conn.Close()
	if len(args) > 1 {
		c.send(strings.Join(args[1:], "\n") + "\n")
	}
	if conn, ok := c.conn.(interface{ Handshake() error }); ok {
		ts.Check(conn.Handshake())
	}
	ts.Check(c.conn.(interface{ CloseWrite() error }).CloseWrite())
	fmt.Fprint(ts.Stdout(), c.rest())
}
