package cmd

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/txco/txco/cmd/internal/plain"
)

// say prints one line of a command's result.
func say(c *cobra.Command, format string, args ...any) {
	fmt.Fprintln(c.OutOrStdout(), plain.Line(fmt.Sprintf(format, args...)))
}

func jsonFlag(c *cobra.Command) *bool {
	return c.Flags().Bool("json", false, "print JSON")
}

func printJSON(c *cobra.Command, v any) error {
	enc := json.NewEncoder(c.OutOrStdout())
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

// printTable prints items in columns under header, whose names are separated by spaces.
func printTable[T any](c *cobra.Command, header string, items []T, row func(T) []string) error {
	w := tabwriter.NewWriter(c.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.ReplaceAll(header, " ", "\t"))
	for _, item := range items {
		cells := row(item)
		for i, cell := range cells {
			cells[i] = choose(cell == "", "-", plain.Line(cell))
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return w.Flush()
}

func choose(cond bool, yes, no string) string {
	if cond {
		return yes
	}
	return no
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }
