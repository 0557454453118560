package tcp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/txco/txco/route/processor"
)

func build(*processor.Unit) Handler { return nil }

func TestRegisterHandler(t *testing.T) {
	RegisterHandler("irc", build)
	t.Cleanup(func() { delete(registry, "irc") })
	delete(Handlers(), "irc")
	if Handlers()["irc"] == nil {
		t.Fatal("changing the copy changed the registry")
	}

	refusal := func(name string, build func(*processor.Unit) Handler) (message string) {
		defer func() { message = fmt.Sprint(recover()) }()
		RegisterHandler(name, build)
		return ""
	}
	for want, names := range map[string][]string{
		"already registered":             {"irc"},
		"envelope field or another head": {"tcp", "client", "route", "error", "tenant", "halt", "mail", "http", "cron"},
		"lower-case":                     {"", "IRC", "_irc", "a.b", "a/b", "9p", "irc\n"},
	} {
		for _, name := range names {
			if got := refusal(name, build); !strings.Contains(got, want) {
				t.Errorf("%q: got %q, want %q", name, got, want)
			}
		}
	}
	if got := refusal("mqtt", nil); !strings.Contains(got, "constructor is nil") {
		t.Errorf("a nil constructor: got %q", got)
	}
	if n := len(Handlers()); n != 1 {
		t.Errorf("%d handlers are registered, want 1", n)
	}
}
