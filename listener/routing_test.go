package listener

import (
	"net"
	"strings"
	"testing"

	"github.com/txco/txco/route/control"
)

const factsRule = `WHEN @tcp.phase == "line" EMIT
	.src = @src, .listener = @tcp.listener, .inlet = @tcp.inlet, .host = @tcp.host, .body = @client.body,
	.client = &concat(@client.ip, ":", @tcp.remote.port), .local = &concat(@tcp.local.ip, ":", @tcp.local.port),
	.tls = @tcp.tls.enabled, .sni = @tcp.tls.sni, .alpn = @tcp.tls.alpn, .version = @tcp.tls.version`

func TestFacts(t *testing.T) {
	eachDoor(t, func(t *testing.T, options string) {
		n := start(t, setup{options: options, rules: []string{factsRule}})
		c := n.enter("Shop.Example")
		want := fields{
			"src": "tcp", "listener": "default", "inlet": "_tcp", "body": "aGkNCg==", "alpn": nil,
			"client": c.socket.LocalAddr(), "local": n.addr,
			"tls": true, "sni": "Shop.Example", "host": "shop.example", "version": "TLS 1.3",
		}
		switch options {
		case doors["plain"]:
			want["tls"], want["sni"], want["host"], want["version"] = false, nil, nil, nil
		case doors["edge"]:
			want["client"], want["local"] = "192.0.2.1:40000", "198.51.100.1:6697"
		}
		c.send("hi\r\n").reply().want(t, want)
		c.finishSending().expectLast("")
		n.closed(reasonEOF).want(t, fields{"client": want["client"], "conn": n.usage()[0].Conn})
	})
}

func TestConnectVerdicts(t *testing.T) {
	n := start(t, setup{rules: []string{`WHEN @client.body == "" EMIT @tcp.res.write = "aGVsbG8K", @tcp.res.action = "close"`}})
	n.dial().send("unread\n").expectLast("hello\n")
	n.closed(reasonClosed).want(t, fields{"bytes_in": 0, "bytes_out": 6})

	n.push("shop/_tcp", `WHEN @client.body == "" EMIT @tcp.res.write = "aGVsbG8K is not base64"`)
	n.dial().send("a\n").expect("{}\n")
	if w := n.warnings(); len(w) != 1 || !strings.Contains(w[0].Message, "&b64encode") {
		t.Errorf("logged %v", w)
	}
}

func TestHostnameComesBeforeListener(t *testing.T) {
	n := start(t, setup{options: ";self-signed"})
	n.push("cafe/_tcp", `EMIT @tcp.res.write = b64"cafe\n"`)
	n.bind("cafe.example", "cafe", true)
	n.enter("CAFE.example").expect("cafe\n")
	n.enter("other.example").expect("hello\n")
	n.enter("").expect("hello\n")
}

func TestUnrouted(t *testing.T) {
	n := start(t, setup{name: "unmapped", options: ";self-signed"})
	n.push("web", greetRule)
	n.push("web/_echo", greetRule)
	n.bind("no-inlet.example", "web", true)
	n.bind("unverified.example", "shop", false)
	for _, host := range []string{"unknown.example", "no-inlet.example", "unverified.example"} {
		n.enter(host).send("a\n").expectLast("")
		n.closed(reasonUnrouted).want(t, fields{"tenant": "", "stack": "", "sni": host, "conn_fuel": 100, "conn_fuel_unbilled": 100})
	}
	if usage := n.usage(); len(usage) > 0 {
		t.Errorf("billed %v", usage)
	}
}

func TestBootStack(t *testing.T) {
	n := start(t, setup{name: "unmapped"})
	_, port, _ := net.SplitHostPort(n.addr)
	n.push("_sys/boot", `WHEN @tcp.local.port == `+port+` EMIT @route.tenant = "default", @route.stack = "shop/_tcp"`)
	n.dial().expect("hello\n")

	n.push("_sys/boot", `EMIT @tcp.res.write = b64"go away\n", @tcp.res.action = "close"`)
	n.dial().expectLast("go away\n")
	n.closed(reasonUnrouted)
}

func TestPinning(t *testing.T) {
	for name, undo := range map[string]func(*node){
		"inlet deactivated": func(n *node) { must(n.control.Stacks.Deactivate(n.t.Context(), shop("_tcp"))) },
		"hostname removed":  func(n *node) { check(n.t, n.control.Hostnames.Remove(n.t.Context(), "default", "shop.example")) },
		"hostname re-bound": func(n *node) { n.bind("shop.example", "cafe", true) },
	} {
		t.Run(name, func(t *testing.T) {
			n := start(t, setup{name: "unmapped", options: ";self-signed"})
			n.push("cafe/_tcp", parrotRule)
			n.bind("shop.example", "shop", true)
			c := n.enter("shop.example").expect("hello\n")

			n.push("shop/_tcp", `EMIT .version = 2`)
			c.send("a\n").expect("{\"version\":2}\n")

			undo(n)
			c.send("a\n").expectLast("")
			n.closed(reasonRerouted).want(t, fields{"stack": "shop/_tcp"})
			if usage := n.usage(); len(usage) != 2 {
				t.Errorf("billed %v", usage)
			}
		})
	}
}

func TestConnectionCaps(t *testing.T) {
	for name, tune := range map[string]func(*Options, *control.Options){
		"node":   func(o *Options, _ *control.Options) { o.MaxConns = 2 },
		"tenant": func(_ *Options, r *control.Options) { r.MaxConnsPerTenant = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			eachDoor(t, func(t *testing.T, options string) {
				n := start(t, setup{options: options, tune: tune})
				first := n.enter("").expect("hello\n")
				n.enter("").expect("hello\n")
				n.enter("").expectLast("503 too many connections\n")
				n.closed(reasonDenied).mentions(t, "503 too many connections")
				if conns := n.server.Listeners()[0].Conns; conns != 2 {
					t.Errorf("%d connections are listed", conns)
				}
				first.finishSending().expectLast("")
				n.enter("").expect("hello\n")
			})
		})
	}
}

func TestAdmission(t *testing.T) {
	n := start(t, setup{})
	open := n.dial().expect("hello\n")
	n.saveTenant(control.Tenant{Suspended: true})
	n.dial().expectLast("403 suspended\n")
	n.closed(reasonDenied).want(t, fields{"tenant": "default"})

	n.saveTenant(control.Tenant{Suspended: true, Status: 402, Reason: "payment_required"})
	open.send("a\n").expectLast("402 payment_required\n")
	n.closed(reasonDenied).mentions(t, "402")

	n.saveTenant(control.Tenant{Rate: 0.001, Burst: 3})
	n.dial().send("a\nb\nc\nd\n").expectLast("hello\na\nb\n429 rate_limited\n")
	n.closed(reasonDenied)
}
