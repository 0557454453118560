package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"strings"
)

// peers are line servers as one would write them by hand. Each answers one line.
var peers = map[string]func(w *bufio.Writer, line []byte){
	"json": func(w *bufio.Writer, line []byte) {
		var reading struct {
			ID   int64   `json:"id"`
			Temp float64 `json:"temp"`
		}
		if json.Unmarshal(line, &reading) != nil {
			_, _ = w.WriteString("{}\n")
			return
		}
		_ = json.NewEncoder(w).Encode(struct {
			Alert bool  `json:"alert"`
			ID    int64 `json:"id"`
		}{reading.Temp > 30, reading.ID})
	},

	"text": func(w *bufio.Writer, line []byte) {
		words := strings.Fields(string(line))
		switch {
		case len(words) == 1 && strings.EqualFold(words[0], "PING"):
			_, _ = w.WriteString("+PONG\r\n")
		case len(words) == 3 && strings.EqualFold(words[0], "ADD"):
			a, _ := strconv.Atoi(words[1])
			b, _ := strconv.Atoi(words[2])
			fmt.Fprintf(w, ":%d\r\n", a+b)
		default:
			_, _ = w.WriteString("-ERR\r\n")
		}
	},
}

func servePeer(name, addr string) {
	ln, err := net.Listen("tcp", addr)
	for err == nil {
		var conn net.Conn
		conn, err = ln.Accept()
		if err == nil {
			go servePeerConn(conn, peers[name])
		}
	}
	log.Fatal(err)
}

// servePeerConn flushes only when it has no whole line left, as txco does.
func servePeerConn(conn net.Conn, answer func(*bufio.Writer, []byte)) {
	defer conn.Close()
	r, w := bufio.NewReaderSize(conn, 16<<10), bufio.NewWriter(conn)
	for {
		line, err := r.ReadSlice('\n')
		if err != nil {
			return
		}
		answer(w, line)
		if rest, _ := r.Peek(r.Buffered()); bytes.IndexByte(rest, '\n') < 0 && w.Flush() != nil {
			return
		}
	}
}

func (b *bench) peer(name string) *server {
	addr := freeAddr()
	return b.start(serverCore, addr, must(os.Executable()), "-peer", name, addr)
}

// luaService matches patterns and parses no JSON, since HAProxy's Lua has no parser.
const luaService = `
core.register_service("alert", "tcp", function(applet)
	while true do
		local line = applet:getline()
		if not line or line == "" then return end
		local id, temp = line:match('"id":(%d+)'), line:match('"temp":([%d.]+)')
		applet:send('{"alert":' .. tostring(tonumber(temp) > 30) .. ',"id":' .. id .. '}\n')
	end
end)
`

// haproxy starts HAProxy with one listener, or returns nil if it is not installed.
func (b *bench) haproxy(cores, global, listen string) *server {
	program, addr := installed("haproxy"), freeAddr()
	if program == "" {
		return nil
	}
	config := fmt.Sprintf(`global
	maxconn 1000
	%s
defaults
	mode tcp
	timeout connect 5s
	timeout client 1m
	timeout server 1m
listen bench
	bind %s
	%s
`, global, addr, listen)
	return b.start(cores, addr, program, "-db", "-f", write(b.newPath("haproxy"), config))
}

func (b *bench) haproxyWithLua() *server {
	return b.haproxy(serverCore, "lua-load "+write(b.newPath("lua"), luaService), "tcp-request content use-service lua.alert")
}

// sshd starts an ssh server with throwaway keys, and returns a function that
// forwards a new address to a destination through it. That is nil without OpenSSH.
func (b *bench) sshd() func(destination string, options ...string) string {
	program, addr, key := installed("sshd"), freeAddr(), b.newPath("key")
	if _, err := os.Stat("/run/sshd"); program == "" || installed("ssh") == "" || err != nil && os.Geteuid() == 0 {
		fmt.Fprintln(os.Stderr, "bench: skipping ssh, which needs ssh, sshd and, for root, the directory /run/sshd")
		return nil
	}
	b.command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
	config := fmt.Sprintf("ListenAddress %s\nHostKey %s\nAuthorizedKeysFile %[2]s.pub\nStrictModes no\nPidFile none\nPasswordAuthentication no\n", addr, key)
	b.start(bothCores, addr, program, "-D", "-e", "-f", write(b.newPath("sshd"), config))
	host, port, _ := net.SplitHostPort(addr)
	return func(destination string, options ...string) string {
		local := freeAddr()
		b.start(bothCores, local, append(append([]string{"ssh"}, options...),
			"-F", "none", "-N", "-i", key, "-p", port, "-L", local+":"+destination, "-o", "BatchMode=yes",
			"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null", host)...)
		return local
	}
}
