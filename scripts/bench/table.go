package main

import (
	"fmt"
	"slices"
	"strings"
)

// series is one figure, round by round. It is nil for a peer that is missing.
type series []float64

// alternate takes each measurement in turn, round after round, so that a slow
// spell of the machine falls on all of them. A first round warms up.
func (b *bench) alternate(measures ...func() float64) []series {
	all := make([]series, len(measures))
	for round := range 1 + b.rounds {
		for i, measure := range measures {
			check(b.ctx.Err())
			if measure == nil {
				continue
			}
			if figure := measure(); round > 0 {
				all[i] = append(all[i], figure)
			}
		}
	}
	return all
}

func (s series) quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)))]
}

func (s series) median() float64 { return s.quantile(0.5) }

// target is a bound on a ratio or a figure. The zero target is none.
type target struct{ atLeast, atMost float64 }

func (t target) judge(figure float64) string {
	words := fmt.Sprintf("at least %g", t.atLeast)
	switch {
	case t == target{}:
		return ""
	case t.atMost > 0:
		words = fmt.Sprintf("at most %g", t.atMost)
	}
	if figure < t.atLeast || t.atMost > 0 && figure > t.atMost {
		return words + ": **missed**"
	}
	return words + ": met"
}

func amount(figure float64, unit string) string {
	switch {
	case figure >= 10000:
		return fmt.Sprintf("%.0fk%s", figure/1000, unit)
	case figure >= 100:
		return fmt.Sprintf("%.0f%s", figure, unit)
	}
	return fmt.Sprintf("%.3g%s", figure, unit)
}

func row(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

// compare prints two medians, and the median of their ratios within each round.
func compare(workload, unit string, ours series, peer string, theirs series, t target) {
	if theirs == nil {
		row(workload, amount(ours.median(), unit), peer, "not installed", "", "skipped")
		return
	}
	ratios := make(series, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	row(workload, amount(ours.median(), unit), peer, amount(theirs.median(), unit), fmt.Sprintf("%.2f", ratios.median()), t.judge(ratios.median()))
}

func report(workload, unit string, figure float64, t target) {
	row(workload, amount(figure, unit), "", "", "", t.judge(figure))
}
