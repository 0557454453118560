package syserr

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestRealErrorsAreToldApart(t *testing.T) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	addr := ln.Addr().String()
	_, inUse := net.Listen("tcp", addr)

	client, err := net.Dial("tcp", addr)
	check(t, err)
	defer client.Close()
	server, err := ln.Accept()
	check(t, err)
	check(t, server.(*net.TCPConn).SetLinger(0))
	check(t, server.Close())
	_, wasReset := client.Read(make([]byte, 1))

	check(t, ln.Close())
	_, wasRefused := net.Dial("tcp", addr)

	r, w, err := os.Pipe()
	check(t, err)
	defer w.Close()
	check(t, r.Close())
	_, broken := w.WriteString("x")

	for i, err := range []error{inUse, wasReset, wasRefused, broken} {
		for j, is := range []func(error) bool{IsAddrInUse, IsReset, IsRefused, IsBrokenPipe} {
			if is(err) != (i == j) {
				t.Errorf("test %d says %t of %v", j, is(err), err)
			}
		}
	}
}

func TestNoCodeForWindowsComparesWithAUnixErrno(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, "../../...")
	list.Env = append(os.Environ(), "GOOS=windows")
	files, err := list.Output()
	if err != nil || len(files) == 0 {
		t.Fatalf("go list gave %q, %v", files, err)
	}
	comparison := regexp.MustCompile(`(errors\.Is\(.*|[=!]= |case .*)syscall\.E[A-Z]+\b`)
	for file := range strings.Lines(string(files)) {
		text, err := os.ReadFile(strings.TrimSpace(file))
		check(t, err)
		if found := comparison.Find(text); found != nil {
			t.Errorf("%s has %q, which never matches on Windows; use package syserr", strings.TrimSpace(file), found)
		}
	}
}
