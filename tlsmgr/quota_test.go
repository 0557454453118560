package tlsmgr

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// byFirstLetter names a name's tenant. The tenant "w" has verified its names, and the others make theirs up.
func byFirstLetter(name string) (tenant string, madeUp bool) { return name[:1], name[0] != 'w' }

func tellNobody(_, _, _ string) {}

func TestTenantsShareTheCAsLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		storage := newDirStorage(t.TempDir())
		serial := 0
		// expect orders up to most new names, each as a process that has just started.
		expect := func(format string, most, want int) {
			t.Helper()
			got := 0
			for ; got < most; got++ {
				serial++
				qs := &quotas{storage: storage, ca: "ca", perDomain: DefaultCertsPerDomain, owner: byFirstLetter, onWait: tellNobody}
				_, err := qs.take(t.Context(), fmt.Sprintf(format, serial))
				if _, waits := errors.AsType[*postponedError](err); waits {
					break
				}
				check(t, err)
			}
			if got != want {
				t.Errorf("%s got %d orders, want %d", format, got, want)
			}
		}
		expect("a%d.dev.example.co.uk", 99, 20)
		expect("a%d.test.example.co.uk", 99, 0)
		expect("b%d.example.co.uk", 99, 10)
		expect("c%d.example.co.uk", 99, 5)
		expect("www%d.example.co.uk", 20, 20)
		expect("d%d.example.co.uk", 99, 0)
		expect("a%d.other.co.uk", 99, 20)
		time.Sleep(domainWindow - time.Minute)
		expect("a%d.dev.example.co.uk", 99, 0)
		time.Sleep(time.Minute)
		expect("a%d.dev.example.co.uk", 99, 20)

		// Many domains do not let one tenant use up the account's orders.
		time.Sleep(accountWindow)
		expect("www.example%d.com", 999, 120)
		expect("b.example%d.com", 1, 1)
	})
}

func TestAQuotaSaysWhenThereWillBeRoom(t *testing.T) {
	now := time.Now()
	q := quota{limit: 5, window: day, Uses: []use{
		{Time: now.Add(-3 * time.Hour)}, {Time: now.Add(-2 * time.Hour), Tenant: "a"}, {Time: now.Add(-time.Hour), Tenant: "a"},
	}}
	for tenant, want := range map[string]time.Duration{"a": 22 * time.Hour, "b": 0} {
		if got := q.wait(tenant, now); got != want {
			t.Errorf("%s waits %v, want %v", tenant, got, want)
		}
	}
}

// rationed makes a node on which a tenant may have one certificate in a week.
func (w *world) rationed(dir string) *node {
	n := w.node(dir, false)
	qs := n.keeper.issuer.quotas
	qs.perDomain, qs.owner, qs.onWait = 3, byFirstLetter, tellNobody
	return n
}

func TestAQuotaOutlastsARestartAndSparesRenewals(t *testing.T) {
	w := newWorld(t, 3*time.Second)
	dir := t.TempDir()
	n := w.rationed(dir)
	n.verify("a1.shop.test")
	stop := run(t, n.Manager)
	n.await(obtained, 1)
	stop()

	n = w.rationed(dir)
	told := make(chan string, 1)
	n.keeper.issuer.quotas.onWait = func(tenant, name, cause string) { told <- tenant + " " + name + " " + cause }
	n.verify("a2.shop.test")
	run(t, n.Manager)
	n.await(postponed, 1)
	if got := <-told; !strings.HasPrefix(got, "a a2.shop.test shop.test may have 3 new certificates a week") {
		t.Errorf("the tenant is told %q", got)
	}

	n.verify("a1.shop.test")
	n.await(obtained, 1)
	account, err := loadJSON[quota](t.Context(), n.keeper.storage, "quotas/"+n.keeper.issuer.key+"/account.json")
	if len(account.Uses) != 1 {
		t.Errorf("the account has used %v, %v", account.Uses, err)
	}
}

func TestOnlyARefusedOrderGivesItsPlaceBack(t *testing.T) {
	hangUp := http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	for name, c := range map[string]struct {
		answer *http.HandlerFunc
		next   string
	}{"failed validation": {nil, obtained}, "no answer": {&hangUp, postponed}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, quarter)
			n := w.rationed(t.TempDir())
			w.tlsFront.Store(nil)
			w.refuseOrders.Store(c.answer)
			n.verify("a1.shop.test")
			run(t, n.Manager)
			n.await("certificate order failed", 1)

			w.tlsFront.Store(n.Manager)
			w.refuseOrders.Store(nil)
			n.verify("a2.shop.test")
			n.await(c.next, 1)
		})
	}
}
