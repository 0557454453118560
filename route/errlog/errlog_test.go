package errlog

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"
)

func TestRepeatsShareAnEntryAndAllocateNothing(t *testing.T) {
	var log Log
	report := Report{Tenant: "acme", Stack: "t", Kind: JSON, Cause: "bad", Detail: "first", Conn: "a"}
	log.Add(report)
	report.Detail, report.Conn, report.Client = "latest", "b", netip.MustParseAddrPort("192.0.2.1:7")
	if n := testing.AllocsPerRun(99, func() { log.Add(report) }); n != 0 {
		t.Errorf("a repeat made %v allocations", n)
	}
	got := log.Recent("acme")
	if len(got) != 1 || got[0].Count != 101 || got[0].Cause != "bad (latest)" || got[0].Conn != "b" || got[0].Client != "192.0.2.1:7" {
		t.Errorf("got %+v", got)
	}
}

func TestEachTenantKeepsItsLatest(t *testing.T) {
	var log Log
	log.Add(Report{Tenant: "quiet", Kind: Op, Cause: "once"})
	for i := range 3 * maxEntries {
		log.Add(Report{Tenant: "loud", Kind: Rule, Cause: strconv.Itoa(i)})
		log.Add(Report{Tenant: "loud", Kind: Op, Cause: "again"})
	}
	loud := log.Recent("loud")
	if len(loud) != maxEntries || loud[0].Cause != "201" || loud[maxEntries-1].Count != 3*maxEntries {
		t.Errorf("kept %d, from %+v to %+v", len(loud), loud[0], loud[len(loud)-1])
	}
	if quiet, all := log.Recent("quiet"), log.Recent(""); len(quiet) != 1 || len(all) != maxEntries+1 {
		t.Errorf("the quiet tenant has %d, and all have %d", len(quiet), len(all))
	}
	if total := log.Totals()["loud"][Rule]; total != 3*maxEntries {
		t.Errorf("counted %d", total)
	}
}

func TestCausesAreShortAndPlain(t *testing.T) {
	var log Log
	log.Add(Report{Cause: "a\x1b[2J\r\n\u202e" + strings.Repeat("x", 1<<20)})
	cause := log.Recent("")[0].Cause
	if !strings.HasPrefix(cause, `a\x1b[2J\r\n\u202ex`) || len(cause) > 2*maxTextBytes {
		t.Errorf("got %.100q, of %d bytes", cause, len(cause))
	}
}
