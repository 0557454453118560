package control_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txco/txco/route/control"
)

// kvRules do the op that a line names, with the line's own options.
func kvRules(stack string) files {
	f := files{stack + "/2/error.txcl": `WHEN @error != null EMIT .failed = @error.message`}
	for op, options := range map[string]string{
		"get": `, into = "v"`, "delete": ``, "set": `, value = @client.json.v, ttl = @client.json.ttl`, "incr": `, into = "v"`,
		"cas": `, value = @client.json.v, expected = @client.json.was, into = "v"`,
	} {
		f[stack+"/1/"+op+".txcl"] = fmt.Sprintf(`WHEN @client.json.%s != null WITH key = @client.json.%[1]s%s EXEC "txco://kv/%[1]s"`, op, options)
	}
	f[stack+"/1/list.txcl"] = `WHEN @client.json.list != null WITH after = @client.json.list, limit = 2, into = "v" EXEC "txco://kv/list"`
	return f
}

func TestKV(t *testing.T) {
	dir := t.TempDir()
	onDisk := func(o *control.Options) { o.DataDir = dir }
	n := open(t, onDisk)
	check(t, n.Tenants.Create(t.Context(), "acme"))
	n.push(kvRules("s/_tcp"))
	n.pushAs("acme", kvRules("s/_tcp"))
	n.bind("ours.localhost", "s")
	must(n.Hostnames.Add(t.Context(), control.Hostname{Name: "theirs.localhost", Tenant: "acme", Stack: "s"}))(t)
	c := n.connect(sni("ours.localhost"))
	check(t, n.KV.Set(t.Context(), control.Key{Tenant: "default", Namespace: "s/_tcp", Name: "a"}, json.RawMessage(`9223372036854775806`), 0))
	c.expect(`{"incr":"a"}`, `{"v":9223372036854775807}`)
	c.expect(`{"incr":"a"}`, `{"failed":"the sum is beyond a 64-bit integer"}`)
	c.expect(`{"set":"b","v":{"x":1,"y":[2]}}`, `{}`)
	c.expect(`{"cas":"b","v":1,"was":{"x":1}}`, `{"v":{"current":{"x":1,"y":[2]},"swapped":false}}`)
	c.expect(`{"cas":"b","v":1,"was":{"y":[2.0],"x":1}}`, `{"v":{"current":1,"swapped":true}}`)
	c.expect(`{"cas":"none","v":1}`, `{"v":{"swapped":false}}`)
	c.expect(`{"set":"B"}`, `{}`)
	c.expect(`{"list":""}`, `{"v":{"count":2,"keys":["B","a"],"next":"a"}}`)
	c.expect(`{"list":"a"}`, `{"v":{"count":1,"keys":["b"],"next":""}}`)

	c.expect(`{"set":"\u00e9","v":"\u0000 `+"\xff"+` \ud800"}`, `{}`) // none of which PostgreSQL takes as text
	c.expect(`{"get":"é"}`, `{"v":"\u0000 \ufffd `+"\ufffd"+`"}`)
	c.expect(`{"delete":"é"}`, `{}`)

	theirs := n.connect(sni("theirs.localhost"))
	theirs.expect(`{"get":"b"}`, `{}`)
	theirs.expect(`{"delete":"b"}`, `{}`)
	theirs.expect(`{"list":""}`, `{"v":{"count":0,"keys":[],"next":""}}`)
	n.close()

	n = open(t, onDisk)
	key := control.Key{Tenant: "default", Namespace: "s/_tcp", Name: "b"}
	if e := must(n.KV.Get(t.Context(), key))(t); string(e.Value) != "1" {
		t.Errorf("%+v", e)
	}
	check(t, n.KV.Remove(t.Context(), key))
	wantError(n.KV.Get(t.Context(), key))(t, control.ErrNotFound)
	if page := must(n.KV.List(t.Context(), control.Key{Tenant: "default", Namespace: "s/_tcp"}))(t); len(page.Entries) != 2 || page.Next != nil {
		t.Errorf("%+v", page)
	}
}

func TestKVExpiryFreesTheCap(t *testing.T) {
	withFakeClock(t, func(t *testing.T) {
		n := open(t, func(o *control.Options) { o.MaxKVBytes = 1000 })
		n.push(kvRules("t"))
		c := n.connect()
		set := func(key string, size int, ttl float64) string {
			return must(c.try(fmt.Sprintf(`{"set":%q,"v":%q,"ttl":%v}`, key, strings.Repeat("x", size), ttl)))(t)
		}
		if first, second := set("a", 900, 0), set("b", 100, 0); first != "{}" || !strings.Contains(second, "kv is full") {
			t.Fatalf("%s, then %s", first, second)
		}
		set("a", 890, 1.5)
		time.Sleep(time.Second)
		c.expect(`{"list":""}`, `{"v":{"count":1,"keys":["a"],"next":""}}`)
		time.Sleep(time.Second)
		c.expect(`{"get":"a"}`, `{}`)
		c.expect(`{"list":""}`, `{"v":{"count":0,"keys":[],"next":""}}`)
		time.Sleep(10 * time.Second)
		if reply := set("b", 900, 0); reply != "{}" {
			t.Errorf("after the sweep: %s", reply)
		}
	})
}

func TestNoIncrementIsLost(t *testing.T) {
	n := open(t, func(o *control.Options) { o.DataDir = t.TempDir() })
	n.push(kvRules("t"))
	const conns, each = 64, 20
	var seen sync.Map
	var wg sync.WaitGroup
	for range conns {
		c := n.connect()
		wg.Go(func() {
			for range each {
				reply, err := c.try(`{"incr":"n"}`)
				if _, twice := seen.LoadOrStore(reply, true); twice || err != nil {
					t.Errorf("%s, %v", reply, err)
				}
			}
		})
	}
	wg.Wait()
	n.connect().expect(`{"get":"n"}`, fmt.Sprintf(`{"v":%d}`, conns*each))
}

// BenchmarkIncr shows what sharing commits gains: compare one connection with 64.
func BenchmarkIncr(b *testing.B) {
	for _, c := range []struct{ conns, keys int }{{1, 1}, {64, 1}, {64, 64}} {
		b.Run(fmt.Sprintf("conns=%d/keys=%d", c.conns, c.keys), func(b *testing.B) {
			n := open(b, func(o *control.Options) { o.DataDir = b.TempDir() })
			n.push(kvRules("t"))
			b.ResetTimer()
			var wg sync.WaitGroup
			for i := range c.conns {
				conn, line := n.connect(), fmt.Sprintf(`{"incr":"k%d"}`, i%c.keys)
				wg.Go(func() {
					for range b.N/c.conns + 1 {
						if reply, err := conn.try(line); err != nil || !strings.HasPrefix(reply, `{"v":`) {
							b.Error(reply, err)
						}
					}
				})
			}
			wg.Wait()
		})
	}
}

func TestBytesAndNumbersComeBackAsTheyWent(t *testing.T) {
	dir := t.TempDir()
	n := open(t, func(o *control.Options) { o.DataDir = dir })
	n.push(scopes(
		`WHEN @client.text != "get" WITH key = "k", value = &array(&unhex("ff00eda080"), @client.json, &object(&unhex("fe"), 1)) EXEC "txco://kv/set" EMIT @halt = true`,
		`WITH key = "k" EXEC "txco://kv/get"`,
		`EMIT .bytes = &hex(._kv.0), .numbers = ._kv.1, .key = &has(._kv.2, &unhex("fe"))`))
	n.connect().expect(`[89440000000000000011,1700000000.123456789]`, `{}`)
	n.close()
	open(t, func(o *control.Options) { o.DataDir = dir }).connect().
		expect("get", `{"bytes":"ff00eda080","key":true,"numbers":[89440000000000000011,1700000000.123456789]}`)
}

func TestManyKeysAtOnce(t *testing.T) {
	n := open(t, func(o *control.Options) { o.MaxKVBytes = 300 })
	n.push(scopes(
		`RULE get WHEN exists @client.json.get WITH items = @client.json.get, into = ".v" EXEC "txco://kv/mget"
		RULE set WHEN exists @client.json.set WITH items = @client.json.set EXEC "txco://kv/mset"
		RULE delete WHEN exists @client.json.delete WITH items = @client.json.delete, into = ".v" EXEC "txco://kv/mdelete"`,
		`WHEN exists @error EMIT .failed = &slice(@error.message, 0, 23)`))
	c := n.connect()
	c.expect(`{"set":[{"key":"a","value":1},{"key":"b","value":null,"namespace":"n"}]}`, `{}`)
	c.expect(`{"set":[{"key":"a","value":2},{"key":"c","value":"`+strings.Repeat("x", 300)+`"}]}`, `{"failed":"the tenant's kv is full"}`)
	c.expect(`{"set":[{"key":"a","value":3},{"key":"c"}]}`, `{"failed":"item 2: write {key: …"}`)
	c.expect(`{"get":["c",{"key":"b","namespace":"n"},"a"]}`, `{"v":{"count":3,"found":2,"items":[{"found":false,"key":"c","namespace":"t","value":null},`+
		`{"found":true,"key":"b","namespace":"n","value":null},{"found":true,"key":"a","namespace":"t","value":1}]}}`)
	c.expect(`{"get":[]}`, `{"v":{"count":0,"found":0,"items":[]}}`)
	c.expect(`{"delete":["a","a","b"]}`, `{"v":{"deleted":1}}`)
	c.expect(`{"get":["a"`+strings.Repeat(`,"a"`, 200)+`]}`, `{"failed":"items must be a list of"}`)
}
