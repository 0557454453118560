package route_test

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/txco/txco/route"
)

func BenchmarkRun(b *testing.B) {
	n := open(b, func(o *route.Options) { o.UsageLog = io.Discard })
	n.push(files{
		"t/100/parse.txcl": `WHEN @client.body != "" EMIT ._m = &json(&b64decode(@client.body))`,
		"t/200/hot.txcl":   `WHEN ._m.temp > 30 EMIT .id = ._m.id, .alert = true`,
		"t/200/ok.txcl":    `WHEN ._m.temp <= 30 EMIT .id = ._m.id, .alert = false`,
	})
	c := n.connect()
	event := route.Event{Source: "tcp", Timeout: time.Minute}
	event.Body = fmt.Appendln(nil, `{"id":1010,"device":"sensor-1010","temp":30.5,"hum":48,"site":"ams-3","tags":["roof","north"],"ts":1766682000}`)
	var reply []byte
	b.ReportAllocs()
	for b.Loop() {
		res, _ := c.Run(b.Context(), event)
		reply = res.Payload.AppendPublic(reply[:0])
	}
	if string(reply) != `{"alert":true,"id":1010}` {
		b.Fatal(string(reply))
	}
}
