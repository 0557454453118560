package route_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
	"github.com/txco/txco/route/processor"
)

const whoami = `EMIT .at = &concat(@tenant, ":", @stack, " ", @ingress, " ", @hostname_verified)`

func at(where string) string { return `{"at":"` + where + `"}` }

func (n *node) bind(name, stack string) {
	n.t.Helper()
	must(n.Hostnames.Add(n.t.Context(), control.Hostname{Name: name, Tenant: "default", Stack: stack}))(n.t)
}

func (n *node) addTenant(t control.Tenant) {
	n.t.Helper()
	if t.Slug != route.DefaultTenant {
		check(n.t, n.Tenants.Create(n.t.Context(), t.Slug))
	}
	must(n.Tenants.Update(n.t.Context(), t.Slug, func(terms *control.Tenant) { *terms = t }))(n.t)
}

func wantError[T any](v T, err error) func(testing.TB, error) {
	return func(t testing.TB, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Errorf("got %v, %v; want the error %q", v, err, want)
		}
	}
}

func TestRouting(t *testing.T) {
	n := open(t)
	wantError(n.tryConnect())(t, route.ErrUnrouted)
	n.push(files{"t/1/a.txcl": whoami, "shop/1/a.txcl": whoami, "shop/_tcp/1/a.txcl": whoami, "web/1/a.txcl": whoami})
	n.bind("Shop.Localhost.", "shop")
	n.bind("web.localhost", "web")
	n.bind("unverified.example", "shop")

	n.connect().expect("", at("default:t default false"))
	n.connect(sni("SHOP.localhost.:443")).expect("", at("default:shop/_tcp shop.localhost true"))
	for _, name := range []string{"web.localhost", "unverified.example", "unknown.localhost", ""} {
		wantError(n.tryConnect(sni(name)))(t, route.ErrUnrouted)
		n.connect(sni(name), func(c *route.Conn) { c.Listener = "default" }).expect("", at("default:t default false"))
	}
	wantError(n.tryConnect(sni("shop.localhost"), func(c *route.Conn) { c.Inlet = "_echo" }))(t, route.ErrUnrouted)
}

func TestNoRouteNamesItsFix(t *testing.T) {
	n := open(t)
	n.bind("shop.localhost", "shop")
	says := func(want string, adjust ...func(*route.Conn)) {
		t.Helper()
		if _, err := n.tryConnect(adjust...); !errors.Is(err, route.ErrUnrouted) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
	n.push(files{"_sys/boot/1/a.txcl": `WHEN @tcp.host == "banned" EMIT @tcp.res.action = "close"`})
	says("listener leads to t of tenant default")
	says("hostname leads to shop/_tcp of tenant default", sni("shop.localhost"))
	says("txco hostnames", sni("unknown.localhost"))
	says("--ingress-listeners tls=STACK", sni(""))
	says("_sys/boot refused", sni("banned"))
}

func TestAPinFallsWithItsRoute(t *testing.T) {
	for name, change := range map[string]func(*node){
		"deactivated": func(n *node) { must(n.Stacks.Deactivate(t.Context(), own("shop/_tcp")))(n.t) },
		"removed":     func(n *node) { check(n.t, n.Hostnames.Remove(t.Context(), "default", "shop.localhost")) },
		"bound anew":  func(n *node) { n.bind("shop.localhost", "other") },
	} {
		t.Run(name, func(t *testing.T) {
			n := open(t)
			n.push(files{"shop/_tcp/1/a.txcl": `EMIT .v = 1`, "other/_tcp/1/a.txcl": ``})
			n.bind("shop.localhost", "shop")
			c := n.connect(sni("shop.localhost"))
			n.push(files{"shop/_tcp/1/a.txcl": `EMIT .v = 2`})
			c.expect("", `{"v":2}`)
			change(n)
			wantError(c.try(""))(t, route.ErrRerouted)
			c.Close()
			if len(n.usageLines()) != 2 {
				t.Errorf("usage: %+v", n.usageLines())
			}
		})
	}
}

func TestBoot(t *testing.T) {
	n := open(t)
	n.addTenant(control.Tenant{Slug: "acme"})
	n.push(files{
		"t/1/a.txcl":                 whoami + `, .route = @route, .leak = .boot, @route.stack = "x", @goto = "_sys/boot/900"`,
		"_sys/boot/100/port.txcl":    `WHEN @tcp.local.port == 7 EMIT @route.tenant = "acme", @route.stack = "fleet", .boot = 1`,
		"_sys/boot/100/refuse.txcl":  `WHEN @tcp.remote.port == 1 EMIT @tcp.res.write = b64"no", @tcp.res.action = "close"`,
		"_sys/boot/100/spoil.txcl":   `WHEN @tcp.remote.port == 2 || @tcp.remote.port == 3 EMIT @route.stack = "_sys/boot", @route.tenant = ""`,
		"_sys/boot/100/jump.txcl":    `WHEN @tcp.remote.port == 4 EMIT @goto = "t/0", @delete = "@route"`,
		"_sys/boot/200/detect.txcl":  `WHEN @tcp.remote.port == 3 EXEC "txco://detect-tenant"`,
		"_sys/boot/300/route.txcl":   `EXEC "txco://route"`,
		"_sys/boot/900/nothing.txcl": `EMIT @route.stack = "never", .never = 1`,
	})
	n.pushAs("acme", files{"fleet/1/a.txcl": whoami})
	ports := func(remote, local uint16) func(*route.Conn) {
		return func(c *route.Conn) { c.Client, c.Local = withPort(c.Client, remote), withPort(c.Local, local) }
	}

	const plain = `{"at":"default:t default false","leak":null,"route":null}`
	first := n.connect()
	first.expect("", plain)
	first.Close()
	if n.usageLines()[0].Fuel != 3*10+25+10 {
		t.Errorf("the connect run's fuel must include the boot rules': %+v", n.usageLines()[0])
	}
	n.connect(ports(3, 5050)).expect("", plain)
	wantError(n.tryConnect(ports(2, 5050)))(t, route.ErrUnrouted)
	wantError(n.tryConnect(ports(4, 5050)))(t, route.ErrUnrouted)
	if _, res, err := n.Connect(t.Context(), conn(ports(1, 5050)), 0); !errors.Is(err, route.ErrUnrouted) || res.Payload.Get("@tcp.res.write").String() != "bm8=" {
		t.Errorf("refused: %s, %v", res.Payload, err)
	}

	c := n.connect(ports(9, 7))
	must(n.Stacks.Deactivate(t.Context(), own("_sys/boot")))(t)
	c.expect("", at("acme:fleet default false"))
	must(n.Stacks.Deactivate(t.Context(), route.Target{Tenant: "acme", Stack: "fleet"}))(t)
	wantError(c.try(""))(t, route.ErrRerouted)
}

func TestJumpsStayInTheTenant(t *testing.T) {
	n := open(t)
	n.addTenant(control.Tenant{Slug: "acme"})
	n.pushAs("acme", files{"lib/1/a.txcl": `EMIT .theirs = 1`})
	n.push(files{"t/1/a.txcl": `EXEC "lib/0"`})
	c := n.connect()
	c.expect("", `{}`)
	n.push(files{"lib/1/a.txcl": `EMIT .ours = 1`})
	c.expect("", `{"ours":1}`)
}

func TestAdmission(t *testing.T) {
	n := open(t, func(o *control.Options) { o.MaxConnsPerTenant = 1 })
	n.push(files{"t/1/a.txcl": ``})
	denied := func(want string, err error) {
		t.Helper()
		if denial, ok := errors.AsType[*processor.DeniedError](err); !ok || denial.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	first := n.connect()
	extra, err := n.tryConnect()
	denied("503 too many connections", err)
	extra.Close()
	_, err = n.tryConnect()
	denied("503 too many connections", err)
	first.Close()
	c := n.connect()

	for _, step := range []struct {
		terms control.Tenant
		want  string
	}{
		{control.Tenant{Suspended: true}, "403 suspended"},
		{control.Tenant{Suspended: true, Status: 402, Reason: "payment_required"}, "402 payment_required"},
		{control.Tenant{Rate: 0.001, Burst: 1}, "429 rate_limited"},
	} {
		step.terms.Slug = "default"
		n.addTenant(step.terms)
		if step.terms.Burst > 0 {
			c.expect("", `{}`)
		}
		_, err = c.try("")
		denied(step.want, err)
	}
}

type owed int64

func (o *owed) Carry(limit int64) int64 {
	n := min(int64(*o), limit)
	*o -= owed(n)
	return n
}

func TestUsage(t *testing.T) {
	n := open(t, func(o *control.Options) { o.MaxFuel = 1000 })
	n.push(files{
		"t/1/fail.txcl": `WHEN @client.text == "fail" EMIT .x = &len(1)`,
		"t/1/loop.txcl": `WHEN @client.text == "loop" EMIT @goto = 1`,
		"t/1/fuel.txcl": `WHEN @client.text == "fuel" EMIT .fuel = @fuel_used`,
	})
	meter := owed(700)
	c := n.connect(func(c *route.Conn) { c.Meter = &meter })
	c.expect("fuel", `{"fuel":200}`)
	must(c.try("fail"))(t)
	must(c.try("loop"))(t)
	n.addTenant(control.Tenant{Slug: "default", Suspended: true})
	meter = 3
	if _, err := c.try(""); err == nil {
		t.Error("a suspended tenant's event ran")
	}
	c.Close()

	var got []string
	for _, l := range n.usageLines() {
		got = append(got, fmt.Sprint(l.Rid, " ", l.Status, " ", l.Fuel))
		if l.Level+l.Msg+l.Conn+l.Tenant+l.Stack+l.Src != "infousagec0ffeedefaultttcp" || l.DurationUS == nil || time.Since(l.TS).Abs() > time.Hour {
			t.Errorf("%+v", l)
		}
	}
	if want := "[c0ffee-1 ok 510 c0ffee-2 ok 210 c0ffee-3 error 10 c0ffee-4 exhausted 1040 c0ffee-5 denied 3]"; fmt.Sprint(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnExhaustedConnectRunEndsTheConnection(t *testing.T) {
	n := open(t)
	n.push(files{"t/1/a.txcl": `EMIT @goto = 1`})
	wantError(n.tryConnect())(t, route.ErrExhausted)
}

func withPort(a netip.AddrPort, port uint16) netip.AddrPort {
	return netip.AddrPortFrom(a.Addr(), port)
}
