package route_test

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/txco/txco/route"
	"github.com/txco/txco/route/control"
)

var redisExample, _ = os.ReadFile("../docs/examples/redis/OPS/redis/_tcp/redis.txcl")

// keyRules store and fetch a Redis command's key.
var keyRules = files{"t/t.txcl": `SCOPE 100 RULE open WHEN @tcp.phase == "connect" WITH key = "k", value = "stored" EXEC "txco://kv/set" EMIT @tcp.res.frame = "resp"
	RULE set WHEN @client.args.0 == "SET" WITH key = @client.args.1, value = @client.args.2 EXEC "txco://kv/set" EMIT @tcp.res.send = "+OK"
	RULE get WHEN @client.args.0 == "GET" WITH key = @client.args.1 EXEC "txco://kv/get" EMIT @tcp.res.send = &if(exists ._kv, f"${&len(._kv)} {._kv}", "$-1")`}

var workloads = map[string]struct {
	rules       files
	line, reply string
	allocations float64
}{
	"json": {
		files{
			"t/100/parse.txcl": `WHEN @tcp.phase == "line" EMIT ._m = @client.json`,
			"t/200/hot.txcl":   `WHEN ._m.temp > 30 EMIT .id = ._m.id, .alert = true`,
			"t/200/ok.txcl":    `WHEN ._m.temp <= 30 EMIT .id = ._m.id, .alert = false`,
		},
		`{"id":1010,"device":"sensor-1010","temp":30.5,"hum":48,"site":"ams-3","tags":["roof","north"],"ts":1766682000}`, `{"alert":true,"id":1010}` + "\n", 0,
	},
	"text": {
		files{"t/t.txcl": `SCOPE 100 RULE split WHEN @tcp.phase == "line" EMIT ._w = &fields(&upper(@client.text))
			SCOPE 200 RULE ping WHEN ._w.0 == "PING" EMIT @tcp.res.send = "+PONG"
			RULE add WHEN ._w.0 == "ADD" EMIT @tcp.res.send = f":{._w.1 + ._w.2}"`},
		`add 1000 17`, ":1017", 0,
	},
	"pack": {
		files{"t/t.txcl": `SCOPE 100 RULE ack WHEN @tcp.phase == "line" SET .m = &unpack("kind:u8 serial:u16", @client.text)
			EMIT @tcp.res.send = &pack("u16 u8 u8", .m.serial, .m.kind, &checksum("xor8", @client.text))`},
		`abc`, "bca`", 0,
	},
	"resp": {
		files{"t/t.txcl": string(redisExample)}, "*1\r\n$4\r\nPING\r", "+PONG\r\n", 0,
	},
	"set": {keyRules, "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$100\r\n" + strings.Repeat("v", 100) + "\r", "+OK", 2},
	"get": {keyRules, "*2\r\n$3\r\nGET\r\n$1\r\nk\r", "$6 stored", 1},
}

// BenchmarkRun is one of 64 pipelined lines, with its usage line and no socket.
func BenchmarkRun(b *testing.B) {
	for name, c := range workloads {
		b.Run(name, func(b *testing.B) {
			n := open(b, func(o *control.Options) { o.UsageLog = io.Discard })
			n.push(c.rules)
			conn, ctx := n.connect(), b.Context()
			var reply []byte
			line, options := []byte(c.line+"\n"), route.BatchOptions{Timeout: time.Minute, Replies: &reply}
			b.ReportAllocs()
			runs := conn.Batch(ctx, options)
			for i := 1; b.Loop(); i++ {
				reply = reply[:0]
				_, _ = runs.Run(line)
				if i%64 == 0 {
					runs.End()
					runs = conn.Batch(ctx, options)
				}
			}
			runs.End()
			if string(reply) != c.reply {
				b.Fatal(string(reply))
			}
		})
	}
}
