package errlog

import (
	"strconv"
	"testing"

	"github.com/txco/txco/route/connfilter"
)

func TestManyTenantsErrorsAreBoundedTogether(t *testing.T) {
	var l Log
	l.Add(Report{Tenant: "calm", Kind: Rule, Cause: "once", Conn: "ab"})
	for tenant := range 20 {
		for conn := range 8000 {
			l.Add(Report{Tenant: strconv.Itoa(tenant), Kind: Rule, Cause: "again", Conn: strconv.Itoa(conn)})
		}
	}
	if got := l.ConnBytes(); got > maxNodeBytes+trimEvery || got < maxNodeBytes/2 {
		t.Errorf("%d bytes are kept, want about %d", got, maxNodeBytes)
	}
	for tenant, conn := range map[string]string{"calm": "ab", "0": "7999", "19": "7999"} {
		if got := l.Matching(tenant, connfilter.Filter{Conn: conn}); len(got) != 1 {
			t.Errorf("the latest connection of tenant %s has %v, want its one error", tenant, got)
		}
	}
}
