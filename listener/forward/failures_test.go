package forward

import (
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/txco/txco/route/processor"
)

func TestAFailedDestinationComesLastForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFailures()
		a, b := processor.Destination{Tenant: "t", Address: "a:1"}, processor.Destination{Tenant: "t", Address: "b:1"}
		expect := func(when string, want ...processor.Destination) {
			t.Helper()
			if got := slices.Collect(f.order([]processor.Destination{a, b})); !slices.Equal(got, want) {
				t.Errorf("%s, the order is %v", when, got)
			}
		}
		f.note(processor.Destination{Tenant: "other", Address: "a:1"}, io.EOF)
		expect("after another tenant's failure", a, b)
		f.note(a, io.EOF)
		expect("after a failure", b, a)
		time.Sleep(passOverFor + time.Second)
		expect("once its time is up", a, b)
		expect("while that try is under way", b, a)
		f.note(a, nil)
		expect("after a success", a, b)
	})
}
