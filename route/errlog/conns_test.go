package errlog

import (
	"strconv"
	"testing"

	"github.com/txco/txco/route/connfilter"
)

func TestEachConnectionsErrorsAreKeptWithinBounds(t *testing.T) {
	var log Log
	add := func(name, cause string) {
		log.Add(Report{Tenant: "acme", Kind: Rule, Conn: name, Name: name, Cause: cause})
	}
	found := func(name string) []Entry { return log.Matching("acme", connfilter.Filter{Name: name}) }

	add("quiet", "failed")
	for i := range 1000 {
		add("varied", strconv.Itoa(i))
	}
	if got := found("varied"); len(got) != maxConnRecords || got[len(got)-1].Cause != "999" {
		t.Errorf("kept %+v", got)
	}
	for i := range 10_000 {
		add(strconv.Itoa(i), "failed")
	}
	if got := found("quiet"); len(got) != 1 || got[0].Count != 1 {
		t.Errorf("after 10,000 others: %+v", got)
	}
	for i := range 10_000 {
		add("later"+strconv.Itoa(i), "failed")
	}
	if oldest, latest := found("quiet"), found("later9999"); len(oldest) != 0 || len(latest) != 1 {
		t.Errorf("past the bound: %+v and %+v", oldest, latest)
	}
}
