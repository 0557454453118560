package cmd

import (
	"os"
	"slices"
	"strings"

	"github.com/hbollon/go-edlib"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/tunnel"
)

// secretVariables hold what no flag may, so they are nobody's twin. Each stands in for the
// file of the flag whose twin is its name and "_FILE".
var secretVariables = []string{remoteTokenEnv, storePasswordEnv, daemon.AdminTokenEnv, tunnel.TokenEnv}

// checkEnvironment refuses a variable that sets nothing, but nearly names a setting of c.
// Others that begin with TXCO_ are let be: Kubernetes sets TXCO_PORT for a service named txco.
func checkEnvironment(c *cobra.Command) error {
	own := variablesOf(c.Flags())
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if value == "" || !strings.HasPrefix(strings.ToUpper(name), "TXCO_") || slices.Contains(own, name) {
			continue
		}
		meant := nearestVariable(name, own)
		if meant == "" || isVariable(c.Root(), name) {
			continue
		}
		if os.Getenv(meant) != value { // On Windows, letter case makes no other variable.
			return usagef("%s is not a setting; did you mean %s? Rename it, or unset it", name, meant)
		}
	}
	return nil
}

// variablesOf returns the variables that a command with these flags reads.
func variablesOf(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(f *pflag.Flag) {
		if !hasTwin(f) {
			return
		}
		names = append(names, twin(f))
		if secret, ok := strings.CutSuffix(twin(f), "_FILE"); ok && slices.Contains(secretVariables, secret) {
			names = append(names, secret)
		}
	})
	return names
}

// isVariable reports whether c, or a command below it, reads a variable.
func isVariable(c *cobra.Command, name string) bool {
	return slices.Contains(variablesOf(c.LocalFlags()), name) ||
		slices.ContainsFunc(c.Commands(), func(sub *cobra.Command) bool { return isVariable(sub, name) })
}

// nearestVariable returns the variable that name is a slip for, or "".
func nearestVariable(name string, variables []string) (nearest string) {
	const mostSlips = 2
	fewest := mostSlips + 1
	for _, variable := range variables {
		typed, meant := stem(name), stem(variable)
		allowed := min(len(meant)/5, mostSlips) // a short word is close to many others
		if slips := edlib.OSADamerauLevenshteinDistance(typed, meant); slips <= allowed && slips < fewest {
			nearest, fewest = variable, slips
		}
	}
	return nearest
}

// stem returns a variable's name in capitals, without the prefixes that are easily left out or added.
func stem(name string) string {
	name = strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
	for _, prefix := range []string{"TXCO_", "AHP_", "TCP_"} {
		name = strings.TrimPrefix(name, prefix)
	}
	return name
}
