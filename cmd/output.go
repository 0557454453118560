package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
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

// remark prints one line that is no part of a command's result.
func remark(c *cobra.Command, format string, args ...any) {
	fmt.Fprintln(c.ErrOrStderr(), plain.Line(fmt.Sprintf(format, args...)))
}

func jsonFlag(c *cobra.Command) *bool {
	return c.Flags().Bool("json", false, "print JSON")
}

func printJSON(c *cobra.Command, v any) error { return printIndented(c, v, "  ") }

func printJSONLine(c *cobra.Command, v any) error { return printIndented(c, v, "") }

func printIndented(c *cobra.Command, v any, indent string) error {
	text, err := encodeJSON(v, indent)
	if err == nil {
		_, err = fmt.Fprintln(c.OutOrStdout(), text)
	}
	return err
}

// htmlUnescaper restores the <, > and & that encoded JSON has as escapes. Its first pair
// steps over an escaped backslash, so that the text after one is not taken for an escape.
var htmlUnescaper = strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// encodeJSON returns v as JSON in which nothing is left for a terminal to act on.
func encodeJSON(v any, indent string) (string, error) {
	var raw strings.Builder
	enc := json.NewEncoder(&raw)
	enc.SetIndent("", indent)
	err := enc.Encode(v)
	return plain.JSON(htmlUnescaper.Replace(strings.TrimSuffix(raw.String(), "\n"))), err
}

// printList prints items as JSON or as a table. In place of an empty table it prints the line none.
func printList[T any](c *cobra.Command, asJSON bool, items []T, none, header string, row func(T) []string) error {
	switch {
	case asJSON:
		return printJSON(c, items)
	case len(items) == 0:
		say(c, "%s", none)
		return nil
	}
	return printTable(c, header, items, row)
}

// printSequence is printList for items that are fetched as they are needed, and may be too large to keep.
func printSequence[T any](c *cobra.Command, asJSON bool, items iter.Seq2[T, error], none, header string, row func(T) []string) error {
	if asJSON {
		return printJSONArray(c, items)
	}
	var rows [][]string
	for item, err := range items {
		if err != nil {
			return err
		}
		rows = append(rows, row(item))
	}
	return printList(c, false, rows, none, header, func(row []string) []string { return row })
}

// printJSONArray prints an array as its items arrive, since it can be large.
func printJSONArray[T any](c *cobra.Command, items iter.Seq2[T, error]) error {
	before, end := "[", "[]"
	for item, err := range items {
		if err != nil {
			return err
		}
		text, err := encodeJSON(item, "")
		if err != nil {
			return err
		}
		fmt.Fprintf(c.OutOrStdout(), "%s\n  %s", before, text)
		before, end = ",", "\n]"
	}
	_, err := fmt.Fprintln(c.OutOrStdout(), end)
	return err
}

// shortValue returns as much of a value as a table has room for.
func shortValue(value json.RawMessage) string {
	return shorten(htmlUnescaper.Replace(string(value)), 60)
}

// shorten cuts text after so many runes, and marks the cut.
func shorten(text string, runes int) string {
	short := fmt.Sprintf("%.*s", runes, text)
	return short + choose(len(short) < len(text), "…", "")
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

// printResult prints a command's result as JSON, or else says a line about it.
func printResult(c *cobra.Command, asJSON bool, result any, format string, args ...any) error {
	if asJSON {
		return printJSON(c, result)
	}
	say(c, format, args...)
	return nil
}

// printOutcome is printResult for a result that may come with a failure, which it returns. It then prints only JSON.
func printOutcome(c *cobra.Command, asJSON bool, result any, failure error, format string, args ...any) error {
	if failure != nil && !asJSON {
		return failure
	}
	return errors.Join(failure, printResult(c, asJSON, result, format, args...))
}
