package endpoint

import (
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	for _, text := range []string{"127.0.0.1:8765", "*:1;TLS", "[fe80::1%eth0]:0;self-signed", "systemd:web;tls", "localhost:65536"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := Parse(text)
		if err != nil {
			return
		}
		if a.TLS != strings.Contains(text, ";") || a.SelfSigned != strings.Contains(strings.ToLower(text), ";self-signed") {
			t.Fatalf("%q gave %+v", text, a)
		}
		if again, err := ParseAddr(a.Addr); err != nil || again != a.Addr {
			t.Fatalf("%q reads back as %q, %v", a.Addr, again, err)
		}
	})
}
