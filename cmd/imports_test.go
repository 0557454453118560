package cmd_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/txco/txco"

// mayImport says what of txco's the packages in and below a folder may import,
// besides each other. The longest folder that matches counts, and a trailing
// slash allows what is below too.
var mayImport = map[string][]string{
	"":        {"cmd"},
	"cmd":     {"channel/", "listener/", "route/", "tlsmgr"},
	"channel": nil,
	"tlsmgr":  nil,
	"scripts": {"channel", "channel/syserr"},

	"listener":               {"channel/ending", "channel/hostname", "channel/trust", "route", "route/egress", "route/errlog", "route/held", "route/processor"},
	"listener/socket":        nil,
	"listener/upstream":      {"channel", "route/errlog", "route/held", "route/processor"},
	"listener/tcp":           {"route/errlog", "route/held", "route/processor"},
	"listener/internal/line": {"listener/tcp", "route", "route/errlog", "route/framing", "route/held", "route/processor"},
	// A handler of ours has what an outsider's would.
	"listener/internal/echo": {"listener/tcp", "route/processor"},
	"listener/forward":       {"listener/tcp", "route/errlog", "route/held", "route/processor"},
	"listener/ahp":           {"listener/tcp", "route/errlog", "route/held", "route/processor", "route/egress", "channel"},

	"route":                nil,
	"route/lang":           {"route/internal/txcl/"},
	"route/lang/assist":    {"route/internal/txcl/", "route/internal/envelope", "route/internal/value"},
	"route/egress":         {"route/held"},
	"route/connfilter":     nil,
	"route/framing":        nil,
	"route/held":           nil,
	"route/internal/value": nil,
	"route/internal/store": {"route/internal/txcl"},
	// Rules compile and run with no socket and no store.
	"route/internal/txcl": {"route/internal/envelope", "route/internal/value"},
	// A formatter or an editor needs no more than the tree.
	"route/internal/txcl/syntax": nil,
	"route/internal/txcl/format": {"route/internal/txcl/syntax"},
}

func within(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

func TestImportsRunOneWayAndPackagesSayWhatTheyOwn(t *testing.T) {
	list, err := exec.CommandContext(t.Context(), "go", "list", "-f",
		`{{if .GoFiles}}{{.ImportPath}} {{if .Doc}}documented{{else}}bare{{end}} {{join .Imports " "}}{{end}}`, module+"/...").Output()
	if err != nil || len(list) == 0 {
		t.Fatalf("go list gave %q, %v", list, err)
	}
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		name, folder := strings.TrimPrefix(strings.TrimPrefix(fields[0], module), "/"), ""
		if fields[1] != "documented" {
			t.Errorf("%s has no package comment", name)
		}
		for candidate := range mayImport {
			if within(name, candidate) && len(candidate) > len(folder) {
				folder = candidate
			}
		}
		for _, imported := range fields[2:] {
			imported, ours := strings.CutPrefix(imported, module+"/")
			allows := func(entry string) bool {
				below, tree := strings.CutSuffix(entry, "/")
				return imported == entry || tree && within(imported, below)
			}
			if ours && !within(imported, folder) && !slices.ContainsFunc(mayImport[folder], allows) {
				t.Errorf("%s imports %s: hand in what it needs at wiring time instead (see docs/architecture.md)", name, imported)
			}
		}
	}
}
