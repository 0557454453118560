//go:build unix

package cmd

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

// ii is an IRC client that is spoken to through files.
type ii struct {
	*process
	dir string
}

func (s *site) ii(port, nick string) ii {
	c := ii{dir: filepath.Join(s.path(nick), "127.0.0.1")}
	s.must(os.MkdirAll(filepath.Join(c.dir, "#tea"), 0o700))
	c.process = s.launch(exec.Command(program(s, "ii"), "-s", "127.0.0.1", "-p", port, "-n", nick, "-i", s.path(nick)))
	c.await("", "Welcome")
	c.say("", "/j #tea")
	c.await("#tea", nick+".* has joined")
	return c
}

func (c ii) say(channel, text string) {
	c.must(os.WriteFile(filepath.Join(c.dir, channel, "in"), []byte(text+"\n"), 0o600))
}

// await waits for pattern in what a channel, or the server, has said.
func (c ii) await(channel, pattern string) {
	c.Helper()
	watcher, err := fsnotify.NewWatcher()
	c.must(err)
	defer watcher.Close()
	c.must(watcher.Add(filepath.Join(c.dir, channel)))
	for timeout := time.After(patience); ; {
		out, _ := os.ReadFile(filepath.Join(c.dir, channel, "out")) // it may not be there yet
		if regexp.MustCompile(pattern).Match(out) {
			return
		}
		select {
		case <-watcher.Events:
		case <-timeout:
			c.Fatalf("%s said %q; want %q", channel, out, pattern)
		}
	}
}

func TestChatExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("chat")
	s.edit("OPS/chat/_tcp/chat.txcl", `"60s"`, `"500ms"`)
	s.edit("OPS/chat/_tcp/chat.txcl", `"30s"`, `"3s"`)
	port := s.serveExample("chat")
	ann, bob := s.ii(port, "ann"), s.ii(port, "bob")
	ann.say("#tea", "hello bob")
	bob.await("#tea", "<ann> hello bob")
	bob.say("#tea", "hello ann")
	ann.await("#tea", "<bob> hello ann")

	s.must(bob.cmd.Process.Signal(syscall.SIGSTOP))
	ann.await("", "bob.* has quit")
	s.must(bob.cmd.Process.Signal(syscall.SIGCONT))
	bob.stdout.await("(?s)PING :chat.*Ping timeout|ERROR")
}

func TestTrackerExampleTakesCommands(t *testing.T) {
	s := newSite(t)
	s.copyExample("tracker")
	s.write("operator.token", strings.Repeat("operator", 4))
	p := s.startExample("tracker", "--admin-addr", "127.0.0.1:0", "--admin-token-file", "operator.token")
	s.run("kv", "set", "d7", "4e738ca5563c06cfd0018299933d58db1dd8bf97f6973dc99bf6cdc64b5550bd", "--namespace", "devices")
	s.run("tenant", "create", "other")
	as := func(tenant string, args ...string) []string {
		token, err := s.command("tenant", "token", tenant).Output()
		s.must(err)
		s.write("token", string(token))
		return append(args, "--target", "http://"+p.addrs["admin"], "--token-file", "token")
	}
	logIn := func() *client {
		c := s.dial(p.addrs["default"], "")
		c.expect(`{"hello":"tracker"}`)
		c.ask(`{"device":"d7","token":"s3cr3t"}`, `{"ok":true}`)
		return c
	}

	s.refused("nobody got it", as("default", "send", "d7", "--json", `{"do":"locate"}`)...)
	s.run(as("default", "kv", "set", "d7", `{"do":"locate"}`, "--namespace", "commands")...)
	first := logIn()
	first.expect(`{"command":"LOCATE"}`)

	var members []struct{ ID string }
	s.must(json.Unmarshal([]byte(s.run("conns", "--topic", "d7", "--json")), &members))
	s.refused("nobody got it", as("other", "send", "d7", "--json", `{"do":"spy"}`)...)
	s.refused("nobody got it", as("other", "send", "--conn", members[0].ID, "--json", `{"do":"spy"}`)...)
	s.run(as("default", "send", "--conn", members[0].ID, "--json", `{"do":"reboot"}`)...)
	first.expect(`{"command":"REBOOT"}`)

	second := logIn()
	first.expectClose()
	s.run(as("default", "send", "d7", "--json", `{"do":"sleep"}`)...)
	second.expect(`{"command":"SLEEP"}`)
}

func TestRedisExamplePublishes(t *testing.T) {
	s := newSite(t)
	s.copyExample("redis")
	port := s.serveExample("redis")
	listener := s.launch(exec.Command(program(s, "redis-cli"), "-p", port, "--csv", "subscribe", "news", "sport"))
	listener.stdout.await(`"subscribe","sport",2`)
	s.expectFromPeer("^1\n0\n$", "PUBLISH news \"a\\r\\nb\"\nPUBLISH weather rain\n", "redis-cli", "-p", port)
	listener.stdout.await(`"message","news","a\\r\\nb"`)
}

const relayRules = `SCOPE 100
RULE open WHEN @tcp.phase == "connect" EMIT @tcp.res.join = "all", @tcp.res.raw = true, @tcp.res.idle = "1h", @tcp.res.send = f"{@tcp.session.id}\n"
RULE kick WHEN @client.text == "kick" WITH topic = "all" EXEC "txco://tcp/close"
RULE say WHEN @tcp.phase == "line" PRIORITY -1 WITH topic = "all", text = @client.bytes EXEC "txco://tcp/send"`

func (p *process) member() (c *client, id string) {
	c = p.dial(p.addrs["default"], "")
	id, err := c.r.ReadString('\n')
	p.must(err)
	return c, strings.TrimSpace(id)
}

func TestSendTakesTextHexAndStdin(t *testing.T) {
	s := newSite(t)
	s.write("OPS/shop/_tcp/shop.txcl", relayRules)
	p := s.start(serveShop()...)
	s.run("push", "shop/_tcp")
	c, id := p.member()
	s.run("send", "all", "hello")
	s.run("send", "--conn", id, "--hex", "68 69 0a")
	s.pipe("as it is\r\n", "send", "all")
	s.run("send", "all", "--json", `{"b": 1, "a": [2]}`)
	for _, want := range []string{"hello", "hi", "as it is\r", `{"a":[2],"b":1}`} {
		c.expect(want)
	}
	s.refused("--json takes JSON", "send", "all", "--json", "{")
	s.refused("pairs of hex digits", "send", "all", "--hex", "1 2")
	s.refused("a topic is a name of 1 to 256 bytes", "send", strings.Repeat("t", 257), "a")
}
