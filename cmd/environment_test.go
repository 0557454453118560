package cmd

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestOtherProgramsVariablesAreNoSlips(t *testing.T) {
	names := strings.Fields("TXCO_HOME TXCO_URL TXCO_BIN TXCO_PID TXCO_STAGE TXCO_VERSION TXCO_IMAGE TXCO_USER")
	// Kubernetes sets these for a service of each name.
	for _, service := range []string{"TXCO", "TXCO_AHP", "TXCO_TCP", "TXCO_TLS", "TXCO_ADMIN", "TXCO_METRICS", "TXCO_STORE"} {
		for _, suffix := range []string{"_PORT", "_SERVICE_HOST", "_SERVICE_PORT", "_SERVICE_PORT_ADMIN", "_PORT_5050_TCP", "_PORT_5050_TCP_ADDR"} {
			names = append(names, service+suffix)
		}
	}
	var read []string
	for commands := []*cobra.Command{newRoot()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		read = append(read, variablesOf(commands[0].LocalFlags())...)
	}
	for _, name := range names {
		if meant := nearestVariable(name, read); meant != "" && !slices.Contains(read, name) {
			t.Errorf("%s is taken for %s", name, meant)
		}
	}
	for _, name := range secretVariables {
		if !slices.Contains(read, name) {
			t.Errorf("no command is known to read %s", name)
		}
	}
}
