package tunnel

import (
	"net"
	"strings"
	"testing"

	"github.com/txco/txco/channel/hostname"
)

// A want that begins with "!" is part of the error.
var localCases = map[string]string{
	"3000:localhost:3001":        "127.0.0.1:3000 localhost:3001",
	"0:db.internal:5432":         "127.0.0.1:0 db.internal:5432",
	"0.0.0.0:80:10.0.0.1:080":    "0.0.0.0:80 10.0.0.1:80",
	"localhost:80:web:80":        "localhost:80 web:80",
	":80:web:80":                 ":80 web:80",
	"*:80:web:80":                ":80 web:80",
	"80:[::1]:81":                "127.0.0.1:80 [::1]:81",
	"[::1]:80:[fe80::1%eth0]:81": "[::1]:80 [fe80::1%eth0]:81",
	"80:[web]:81":                "127.0.0.1:80 web:81",
	"":                           "!write [BIND:]PORT:HOST:HOSTPORT",
	"3000":                       "!write [BIND:]PORT:HOST:HOSTPORT",
	"3000:/run/db.sock":          "!write [BIND:]PORT:HOST:HOSTPORT",
	"80:::1:81":                  "!in brackets",
	"80:[::1:81":                 "!in brackets",
	"[]:80:web:80":               `!"[]" is not a host`,
	"80::81":                     `!"" is not a host`,
	"80:*:81":                    `!"*" is not a host`,
	"80:http://web:81":           `!"http" is not a port`,
	":web:80":                    `!"" is not a port`,
	"80:web:0":                   "!from 1 to 65535",
	"65536:web:80":               "!from 0 to 65535",
	"+80:web:80":                 "!is not a port",
}

func checkPorts(t *testing.T, parse func(string) (Port, error), cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		port, err := parse(text)
		if part, bad := strings.CutPrefix(want, "!"); bad {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%q: got %v, %v; want an error with %q", text, port, err, part)
			}
		} else if got := strings.TrimSpace(port.Addr + " " + port.Destination); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestParseLocal(t *testing.T) { checkPorts(t, ParseLocal, localCases) }

func TestParseSOCKS(t *testing.T) {
	checkPorts(t, ParseSOCKS, map[string]string{
		"1080":        "127.0.0.1:1080",
		"[::1]:0":     "[::1]:0",
		":1080":       ":1080",
		"*:1080":      ":1080",
		"":            "!is not a port",
		"1080:web:80": "!write [BIND:]PORT",
		"localhost":   "!is not a port",
	})
}

// FuzzParseLocal covers -D too, which is -L without a destination.
func FuzzParseLocal(f *testing.F) {
	for text := range localCases {
		f.Add(text)
	}
	f.Add("[::1]:1080")
	f.Fuzz(func(t *testing.T, text string) {
		socks, socksErr := ParseSOCKS(text)
		if local, err := ParseLocal(text + ":web:80"); (err == nil) != (socksErr == nil) || local.Addr != socks.Addr {
			t.Fatalf("%q is %v, %v for -D, but %v, %v for -L", text, socks, socksErr, local, err)
		}
		port, err := ParseLocal(text)
		if err != nil {
			return
		}
		if again, err := ParseLocal(port.Addr + ":" + port.Destination); err != nil || again.Addr != port.Addr || again.Destination != port.Destination {
			t.Fatalf("%q is %v, which reads back as %v, %v", text, port, again, err)
		}
		bind, _, err := net.SplitHostPort(port.Addr)
		if err != nil {
			t.Fatal(err)
		}
		asked := strings.HasPrefix(strings.TrimPrefix(text, "["), bind) && bind != "" ||
			strings.HasPrefix(text, ":") || strings.HasPrefix(text, "*:")
		if bind != "127.0.0.1" && !asked {
			t.Fatalf("%q binds %q", text, port.Addr)
		}
	})
}

func TestOnlyLoopbackGetsTheMintedToken(t *testing.T) {
	for host, want := range map[string]bool{
		"LocalHost": true, "127.0.0.1": true, "127.9.9.9": true, "[::1]": true,
		"a.localhost": false, "localhost.example": false, "127.0.0.1.example": false, "localhost@a.example": false, "0.0.0.0": false,
	} {
		u, err := ParseURL("ws://" + host + ":8765")
		if err != nil || hostname.IsLoopback(u.Hostname()) != want {
			t.Errorf("%s: want %v; error %v", host, want, err)
		}
	}
}
