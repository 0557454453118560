package cmd

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// release is set by the linker in scripts/release and the Dockerfile.
var release string

// version is the release, or else what the Go toolchain stamped into the
// binary: a tag or a commit.
func version() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionLine() string {
	return fmt.Sprintf("txco %s %s %s/%s", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// build is what version --json prints.
type build struct {
	Version string `json:"version"`
	Go      string `json:"go"`
	OS      string `json:"os"`
	Arch    string `json:"arch"`
}

func newVersion() *cobra.Command {
	c := &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this binary",
		Example: "  txco version",
		Args:    operands,
	}
	asJSON := jsonFlag(c)
	c.RunE = func(c *cobra.Command, _ []string) error {
		return printResult(c, *asJSON, build{version(), runtime.Version(), runtime.GOOS, runtime.GOARCH}, "%s", versionLine())
	}
	return c
}
