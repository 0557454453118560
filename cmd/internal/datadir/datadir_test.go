package datadir

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAServicesUserFindsItsDaemon(t *testing.T) {
	users, err := os.ReadFile("../../../scripts/systemd/txco.sysusers")
	if err != nil {
		t.Fatal(err)
	}
	used := t.TempDir()
	unused := filepath.Join(used, "missing")
	for line := range strings.Lines(string(users)) {
		fields := strings.Fields(line)
		name, home := fields[1], fields[len(fields)-1]
		if name == "txco-expose" { // an agent has no data directory
			continue
		}
		unit, err := os.ReadFile("../../../scripts/systemd/" + name + ".service")
		if got := choose(home, unused); !strings.Contains(string(unit), "TXCO_DATA_DIR="+got+"\n") {
			t.Errorf("%s gets %s, which is not its unit's directory: %v", name, got, err)
		}
		if got := choose(home, used); got != used {
			t.Errorf("%s gets %s, and so loses the store that it has", name, got)
		}
	}
	if got := choose("/home/ann", unused); got != unused {
		t.Errorf("an ordinary user gets %s", got)
	}
}
