//go:build unix

package cmd

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var (
	netcat    = regexp.MustCompile(`^printf '(.*)' \| nc 127\.0\.0\.1 (\d+)$`)
	fixedPort = regexp.MustCompile(`:\d{4}\b`)
)

// reader follows the tutorial, with free ports in place of the fixed ones.
type reader struct {
	*site
	ports map[string]string
}

// A console block is commands and all that they print, an sh block starts a
// server, and any other is a file that its first line names.
func TestTheTutorialIsTrue(t *testing.T) {
	r := reader{site: newSite(t), ports: map[string]string{}}
	page, err := os.ReadFile("../docs/tutorial.md")
	r.must(err)
	for _, block := range fenced.FindAllStringSubmatch(string(page), -1) {
		switch kind, text := block[1], block[2]; kind {
		case "console":
			for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
				command, want, _ := strings.Cut(strings.TrimSuffix(step, "\n")+"\n", "\n")
				r.check(command, want)
			}
		case "sh":
			r.serve(text)
		default:
			name, _, _ := strings.Cut(strings.TrimPrefix(text, "# "), "\n")
			r.write(name, text)
		}
	}
	if len(r.ports) != 3 {
		t.Errorf("the tutorial opened %v; want a daemon, a host and a forward", r.ports)
	}
}

func (r reader) serve(command string) {
	command = fixedPort.ReplaceAllStringFunc(command, func(port string) string { return ":" + r.ports[port[1:]] })
	c := r.command(strings.Fields(strings.Replace(command, "-L 6060:", "-L 0:", 1))[1:]...)
	c.Env = append(c.Env, "TXCO_TCP_LISTEN_ADDRS=127.0.0.1:0", "TXCO_AHP_LISTEN=127.0.0.1:0")
	p := r.launch(c)
	p.awaitReady()
	for listener, port := range map[string]string{"default": "5050", "ahp": "8765", "forward": "6060"} {
		if addr := p.addrs[listener]; addr != "" {
			r.ports[port] = portOf(addr)
		}
	}
}

// check runs a command, which must print want, where "…" stands for any text.
func (r reader) check(command, want string) {
	var got string
	if nc := netcat.FindStringSubmatch(command); nc != nil {
		c := r.dial("127.0.0.1:"+r.ports[nc[2]], "")
		c.send(strings.ReplaceAll(nc[1], `\n`, "\n"))
		got = c.rest()
	} else {
		sh := exec.Command("sh", "-c", command+" 2>&1")
		sh.Dir, sh.Env = r.dir, r.command().Env
		o := r.finish(sh, "")
		if got = o.stdout; (o.code != 0) != strings.Contains(want, "txco: ") {
			r.Fatalf("%s exited with %d:\n%s", command, o.code, got)
		}
	}
	pattern := strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*")
	if !regexp.MustCompile("(?s)^" + pattern + "$").MatchString(got) {
		r.Fatalf("%s printed:\n%s\nbut docs/tutorial.md says:\n%s", command, got, want)
	}
}
