//go:build unix

package cmd

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/txco/txco/scripts/pgtest"
)

// listenerPorts has the port that the guides print for each of txco's listeners.
var listenerPorts = map[string]string{
	"default": "5050", "forward": "6060", "secure": "6697", "admin": "7443",
	"web": "8443", "ahp": "8765", "metrics": "9150",
}

// The ports that the guides print for other servers.
const pythonPort, nginxPort, haproxyPort, postgresPort = "3000", "8444", "8445", "5544"

var (
	printedPort    = regexp.MustCompile(`\b(3000|5050|5544|6060|6697|7443|844[345]|8765|9150)\b`)
	everyInterface = regexp.MustCompile(`([='"])(:\d{4};)`)
	outsideProgram = regexp.MustCompile(`\b(curl|haproxy|jq|nc|nginx|openssl|psql|python3|xxd)\b`)
	consoleStep    = regexp.MustCompile(`(?s)^((?:\\\n|[^\n])*)\n(.*)$`)
	pythonServing  = regexp.MustCompile(`Serving HTTP on \S+ port (\d+)`)
)

// nginxMain is the main configuration around a guide's server block. It keeps
// nginx's files in the test's directory.
const nginxMain = `daemon off; pid nginx.pid; events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  include server.conf;
}`

// reader follows one page, with free loopback ports in place of the printed ones.
type reader struct {
	*site
	ports    map[string]string // the port in use, by the printed one
	programs string            // a folder to look for programs in first, or ""
	latest   *process          // what the latest sh block started
}

func TestTheGuidesAreTrue(t *testing.T) {
	t.Parallel()
	guides, err := filepath.Glob("../docs/guides/*.md")
	if err != nil || len(guides) == 0 {
		t.Fatalf("found no guides: %v", err)
	}
	for _, path := range append(guides, "../docs/tutorial.md", "../docs/concepts.md") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			r := &reader{site: newSite(t), ports: map[string]string{}}
			r.follow(path)
		})
	}
}

// follow does what each fenced block of a page says. No block is passed over.
func (r *reader) follow(path string) {
	page, err := os.ReadFile(path)
	r.must(err)
	blocks := fenced.FindAllStringSubmatch(string(page), -1)
	for _, block := range blocks {
		for _, name := range outsideProgram.FindAllString(block[0], -1) {
			program(r, name)
		}
	}
	if strings.Contains(string(page), "$ initdb") {
		r.ports[postgresPort], r.programs = pgtest.Programs(r, r.dir)
	}
	for _, block := range blocks {
		switch kind, text := block[1], block[2]; kind {
		case "console": // commands, and all that they print
			for _, step := range strings.Split(strings.TrimPrefix(text, "$ "), "\n$ ") {
				parts := consoleStep.FindStringSubmatch(strings.TrimSuffix(step, "\n") + "\n")
				r.check(parts[1], parts[2])
			}
		case "sh": // a command that keeps running in a terminal of its own
			r.openTerminal(text)
		case "output": // what the latest such terminal prints next
			r.latest.stdout.await(r.pattern(text))
		case "nginx":
			r.startNginx(text)
		case "haproxy":
			r.startHAProxy(text)
		default:
			r.save(text)
		}
	}
}

// localize swaps the ports in text. One that nothing listens on yet becomes 0.
func (r *reader) localize(text string) string {
	text = everyInterface.ReplaceAllString(text, "${1}127.0.0.1$2")
	text = printedPort.ReplaceAllStringFunc(text, func(port string) string { return cmp.Or(r.ports[port], "0") })
	return strings.ReplaceAll(text, "/path/to/", r.dir+"/")
}

// pattern matches text that starts with want, in which "…" stands for any text.
func (r *reader) pattern(want string) string {
	return `(?s)\A` + strings.ReplaceAll(regexp.QuoteMeta(r.localize(want)), "…", ".*?")
}

// save writes a file under the name in its first line.
func (r *reader) save(text string) {
	first, _, _ := strings.Cut(text, "\n")
	name, ok := strings.CutPrefix(first, "# ")
	if !ok {
		r.Fatalf("this block neither runs nor names a file:\n%s", text)
	}
	r.write(name, r.localize(text))
}

func (r *reader) shell(script string) *exec.Cmd {
	c := exec.Command("sh", "-c", r.localize(script))
	c.Dir, c.Env = r.dir, r.command().Env
	c.Env = append(c.Env, "no_proxy=*", "PYTHONUNBUFFERED=1",
		// These take the place of the default addresses.
		"TXCO_TCP_LISTEN_ADDRS=127.0.0.1:0", "TXCO_AHP_LISTEN=127.0.0.1:0", "TXCO_ADDR=127.0.0.1:0", "TXCO_TLS_ADDR=127.0.0.1:0")
	if r.programs != "" {
		c.Env = append(c.Env, "PATH="+r.programs+":"+os.Getenv("PATH"))
	}
	return c
}

// check runs a command, which must print want. It must fail if, and only if,
// want has an error of txco's.
func (r *reader) check(command, want string) {
	o := r.finish(r.shell("exec 2>&1\n"+command), "")
	if (o.code != 0) != strings.Contains(want, "txco: ") {
		r.Fatalf("%s exited with %d:\n%s", command, o.code, o.stdout)
	}
	// A terminal does not show the CR of a CRLF.
	got := strings.ReplaceAll(o.stdout, "\r\n", "\n")
	if !regexp.MustCompile(r.pattern(want) + `\z`).MatchString(got) {
		r.Fatalf("%s printed:\n%s\nbut the page says:\n%s", command, got, want)
	}
	if strings.HasPrefix(command, "kill -HUP ") {
		r.latest.stderr.await(`"msg":"reloaded"`)
	}
}

// launchGroup is launch for a command that has children, which end with it.
func (r *reader) launchGroup(c *exec.Cmd) *process {
	c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p := r.launch(c)
	r.Cleanup(func() { _ = syscall.Kill(-c.Process.Pid, syscall.SIGKILL) }) // fails if they have ended
	return p
}

// openTerminal starts a command, and learns its ports if it is a server. To
// wait for any other command, a page shows its output.
func (r *reader) openTerminal(script string) {
	if strings.Contains(script, "txco ahp forward") {
		delete(r.ports, listenerPorts["forward"]) // an earlier one may still have the port
	}
	p := r.launchGroup(r.shell(script))
	r.latest = p
	switch {
	case strings.Contains(script, "http.server"):
		p.stdout.await(pythonServing.String())
		r.ports[pythonPort] = pythonServing.FindStringSubmatch(p.stdout.String())[1]
	case strings.Contains(script, "txco serve"), strings.Contains(script, "txco dev"), strings.Contains(script, "txco ahp"):
		p.awaitReady()
		for listener, port := range listenerPorts {
			if addr := p.addrs[listener]; strings.HasPrefix(addr, "127.0.0.1:") {
				r.ports[port] = portOf(addr)
			}
		}
	}
}

// rebind localizes a proxy's configuration, and replaces the address that it listens on.
func (r *reader) rebind(config, printed, actual string) string {
	if !strings.Contains(config, printed) {
		r.Fatalf("this configuration has no %q:\n%s", printed, config)
	}
	return r.localize(strings.Replace(config, printed, actual, 1))
}

// startNginx starts a private nginx, where the page says to reload the system's.
// It inherits its socket, so a client can connect at once.
func (r *reader) startNginx(config string) {
	socket, addr := r.heldSocket()
	r.write("server.conf", r.rebind(config, "listen "+nginxPort, "listen "+addr))
	r.write("nginx.conf", nginxMain)
	r.ports[nginxPort] = portOf(addr)
	c := exec.Command(program(r, "nginx"), "-p", r.dir, "-c", "nginx.conf", "-e", "stderr")
	c.Env = append(os.Environ(), "NGINX=3;")
	c.ExtraFiles = []*os.File{socket}
	r.launchGroup(c)
}

// startHAProxy is the same for HAProxy.
func (r *reader) startHAProxy(config string) {
	socket, addr := r.heldSocket()
	r.write("haproxy.cfg", r.rebind(config, "bind :"+haproxyPort, "bind fd@3"))
	r.ports[haproxyPort] = portOf(addr)
	c := exec.Command(program(r, "haproxy"), "-db", "-n", "50", "-f", r.path("haproxy.cfg"))
	c.ExtraFiles = []*os.File{socket}
	r.launch(c)
}
