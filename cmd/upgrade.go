package cmd

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/txco/txco/cmd/internal/admin"
	"github.com/txco/txco/cmd/internal/daemon"
	"github.com/txco/txco/cmd/internal/upgrade"
)

func newUpgrade(g *globals) *cobra.Command {
	c := &cobra.Command{
		Use:   "upgrade",
		Short: "Move the daemon to this binary, and keep its connections",
		Long: `Have the daemon on --data-dir start a successor from this binary, and wait until
that serves. The successor has the daemon's flags, variables, user, working
directory and output. If it cannot start, the daemon goes on as it was.

To change flags too, run txco serve --takeover.`,
		Example: `  # Install a new binary, and move to it
  sudo install txco /usr/local/bin/
  txco upgrade

  # What systemctl reload txco runs
  txco upgrade --reload`,
		Args: operands,
	}
	reload := c.Flags().Bool("reload", false, "give the successor this command's variables; if those and the binary are unchanged, only reread files")
	asJSON := jsonFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) error {
		if os.Getenv("TXCO_TARGET") != "" {
			return usagef("only a daemon on this machine can be upgraded; run this on the daemon's, and unset TXCO_TARGET")
		}
		binary, err := os.Executable()
		if err != nil {
			return err
		}
		request := upgrade.Request{Binary: binary}
		if *reload {
			request.Environment = os.Environ()
		}
		result, err := askToUpgrade(c, g.dataDir, request)
		if err != nil {
			return err
		}
		from, to := result.From, result.To
		if from == to {
			return printResult(c, *asJSON, result, "the binary and variables are unchanged; pid %d (%s) rereads its files", to.PID, to.Version)
		}
		return printResult(c, *asJSON, result, "upgraded from pid %d (%s) to pid %d (%s)", from.PID, from.Version, to.PID, to.Version)
	}
	return c
}

// askToUpgrade makes the request. After a failure, it looks whether the daemon has gone on.
func askToUpgrade(c *cobra.Command, dataDir string, request upgrade.Request) (upgrade.Result, error) {
	client := admin.NewClient(admin.ClientOptions{DataDir: dataDir})
	before, err := client.Status(c.Context())
	if err != nil {
		return upgrade.Result{}, err
	}
	result, failure := upgrade.Ask(c.Context(), dataDir, request)
	if failure == nil {
		return result, nil
	}
	after, err := client.Status(c.Context())
	switch {
	case err != nil:
		return result, errors.Join(fmt.Errorf("cannot upgrade: %w", failure), err)
	case after.PID != before.PID:
		return result, fmt.Errorf("cannot upgrade: %w\npid %d (%s) serves now", failure, after.PID, after.Version)
	}
	return result, fmt.Errorf("cannot upgrade: %w\nnothing has changed: pid %d (%s) still serves", failure, after.PID, after.Version)
}

// refuseSpentFiles refuses a successor's flag that names a pipe, which the daemon has read to its end.
func refuseSpentFiles(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Name == "usage-log" { // which is written
			return
		}
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		}
		for _, value := range values {
			// A value may hold files among its options, as in NAME=URL;token-file=F.
			for _, file := range strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune("=;, ", r) }) {
				if file != os.DevNull && daemon.IsStream(file) {
					err = fmt.Errorf("--%s names %s, which can be read only once\nrun txco serve --takeover with the daemon's flags instead, or with a file in its place", f.Name, file)
				}
			}
		}
	})
	return err
}
