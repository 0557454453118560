package conformance

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/txco/txco/channel"
)

const rootSnapshot = `{"resource":"ahp-root://","state":{"agents":[]},"fromSeq":0}`

func TestHostAccess(t *testing.T) {
	t.Parallel()
	address := startHost(t, channel.HostOptions{AllowOrigins: []string{"https://ide.example"}})
	for _, c := range []struct {
		query, authorization, origin string
		status                       int
	}{
		{"", "", "", 401},
		{"?tkn=", "", "", 401},
		{"?tkn=s3cret", "", "", 401},
		{"", "Bearer wrong", "", 401},
		{"", "Basic " + token, "", 401},
		{"", "", "https://ide.example", 401},
		{"?tkn=s3cret%2B%2F%3D", "", "", 101},
		{"", "Bearer " + token, "", 101},
		{"", "bearer " + token, "https://ide.example", 101},
		{"", "Bearer " + token, "http://ide.example", 403},
		{"", "Bearer " + token, "https://ide.example.test", 403},
		{"", "Bearer " + token, "http://" + address, 403},
		{"", "Bearer " + token, "null", 403},
	} {
		header := http.Header{}
		for name, value := range map[string]string{"Authorization": c.authorization, "Origin": c.origin} {
			if value != "" {
				header.Set(name, value)
			}
		}
		conn, response, err := websocket.Dial(t.Context(), "ws://"+address+c.query, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial owns it
		if err == nil {
			_ = conn.CloseNow()
		}
		if response == nil || response.StatusCode != c.status {
			t.Errorf("%+v: got %v, %v", c, response, err)
		}
	}
}

func TestHostNegotiatesVersion(t *testing.T) {
	t.Parallel()
	address := startHost(t, channel.HostOptions{})
	for offer, want := range map[string]string{
		"1.0.0":                     "1.0.0",
		"0.9.7":                     "0.9.7",
		"0.9.0 1.9.0 2.0.0 1.10.0":  "1.10.0",
		"0.10.0 0.9.10 0.9.9 0.8.0": "0.9.10",
	} {
		wantJSON(t, connect(t, address).call("initialize", hello(strings.Fields(offer)...)).Result,
			`{"protocolVersion":"`+want+`","serverSeq":0,"serverInfo":{"name":"txco","version":"1.2.3"},"snapshots":[],"tcpConnections":{}}`)
	}
	for _, malformed := range []string{"", "1", "1.0", "01.0.0", "1.00.0", "1.0.0-rc1", "1.0.0+b", "v1.0.0", "1.0.0.0", "1.+1.0", "1.0.0\n"} {
		wantCode(t, connect(t, address).call("initialize", hello("1.0.0", malformed)), -32602)
	}

	c := connect(t, address)
	m := c.call("initialize", hello("2.0.0", "0.10.0", "0.8.9"))
	wantCode(t, m, -32005)
	var data struct{ SupportedVersions []string }
	if err := json.Unmarshal(m.Error.Data, &data); err != nil || len(data.SupportedVersions) == 0 {
		t.Errorf("no supportedVersions in %s", m.Error.Data)
	}
	c.awaitClose()
}

func TestHostHandshakeOrder(t *testing.T) {
	t.Parallel()
	c := connect(t, startHost(t, channel.HostOptions{}))
	c.ping()
	wantCode(t, c.call("createTcpConnection", destination("ahp-tcp:/a", echoPort(t))), -32600)
	wantCode(t, c.call("subscribe", object{"channel": root}), -32600)
	wantCode(t, c.call("novelty", object{"channel": root}), -32600)

	params := hello("1.0.0")
	params["initialSubscriptions"] = []string{"ahp-tcp:/a"}
	wantCode(t, c.call("initialize", params), -32602)
	params["initialSubscriptions"], params["locale"], params["clientInfo"] = []string{root}, "fr", object{"name": "x"}
	var result struct{ Snapshots json.RawMessage }
	if err := json.Unmarshal(c.call("initialize", params).Result, &result); err != nil {
		t.Fatal(err)
	}
	wantJSON(t, result.Snapshots, "["+rootSnapshot+"]")

	wantCode(t, c.call("initialize", hello("1.0.0")), -32600)
	wantJSON(t, c.call("subscribe", object{"channel": root}).Result, `{"snapshot":`+rootSnapshot+`}`)
	wantJSON(t, c.call("subscribe", windowed(root, tiny)).Result, `{"snapshot":`+rootSnapshot+`}`)
	c.write(c.notification("unsubscribe", object{"channel": root}))
	c.ping()
}

func TestHostReconnect(t *testing.T) {
	t.Parallel()
	address := startHost(t, channel.HostOptions{})
	echo := echoPort(t)
	old := connect(t, address).initialize().create("ahp-tcp:/a", echo).subscribe(tiny)

	params := object{"channel": root, "clientId": "c1", "lastSeenServerSeq": 0, "subscriptions": []string{root, old.uri}}
	wantJSON(t, connect(t, address).call("reconnect", params).Result, `{"type":"replay","actions":[],"missing":["ahp-tcp:/a"]}`)
	params["subscriptions"], params["windows"] = []string{}, object{"items": []string{}}
	c := connect(t, address)
	wantJSON(t, c.call("reconnect", params).Result, `{"type":"replay","actions":[],"missing":[],"windows":{"items":[]}}`)
	wantCode(t, c.call("initialize", hello("1.0.0")), -32600)

	params["subscriptions"] = []string{"ahp-tcp:/" + strings.Repeat("x", 600<<10)}
	wantCode(t, connect(t, address).call("reconnect", params), -32602)

	// The same client id and URI give no hold on another connection's channel.
	wantCode(t, c.call("subscribe", windowed(old.uri, tiny)), -32008)
	c.write(old.dataText([]byte("intruder")))
	c.write(old.text("tcp/reset"))
	c.write(old.text("unsubscribe"))
	c.create(old.uri, echo).subscribe(tiny).wantEcho(noise(10))
	old.wantEcho(noise(20))
}

func TestHostMalformedMessages(t *testing.T) {
	t.Parallel()
	c := newClient(t, channel.Limits{})
	const ping = `"method":"ping","params":{"channel":"ahp-root://"}`
	for _, m := range []struct {
		text, id string
		code     int
	}{
		{`{"jsonrpc":`, "null", -32700},
		{`{"jsonrpc":"2.0","id":90,` + ping + `} x`, "null", -32700},
		{`[{"jsonrpc":"2.0","id":90,` + ping + `}]`, "null", -32600},
		{`7`, "null", -32600},
		{`null`, "null", -32600},
		{`{}`, "null", -32600},
		{`{"jsonrpc":"2.0","id":{},` + ping + `}`, "null", -32600},
		{`{"jsonrpc":"1.0","id":90,` + ping + `}`, "90", -32600},
		{`{"jsonrpc":"2.0","id":90,"method":7}`, "90", -32600},
		{`{"jsonrpc":"2.0","id":90}`, "90", -32600},
		{`{"jsonrpc":"2.0","id":90,"method":"subscribe","params":[]}`, "90", -32602},
		{`{"jsonrpc":"2.0","id":90,"method":"createTcpConnection"}`, "90", -32602},
		{`{"jsonrpc":"2.0","id":90,"method":"novelty","params":{"channel":"x:/","data":7}}`, "90", -32601},
		{"\n{\t\"jsonrpc\":\"2.0\",\r\n\"id\":9007199254740993,\"Method\":\"x\"," + ping + "} ", "9007199254740993", 0},
		{`{"jsonrpc":"2.0","id":-1.5,` + ping + `}`, "-1.5", 0},
		{`{"jsonrpc":"2.0","id":"",` + ping + `}`, `""`, 0},
	} {
		t.Log(m.text)
		c.write(m.text)
		wantCode(t, c.response(m.id), m.code)
	}

	c.write(c.notification("novelty", object{"channel": root}))
	c.write(c.notification("tcp/data", object{"channel": "ahp-tcp:/gone", "data": "!"}))
	c.write(`{"jsonrpc":"2.0","id":91,"result":null}`)
	c.ping()
	c.update(func() {
		if len(c.responses) > 0 {
			t.Errorf("answers to messages that get none: %v", c.responses)
		}
	})
}

func TestHostClosesOnUnreadableMessage(t *testing.T) {
	t.Parallel()
	address := startHost(t, channel.HostOptions{})
	for kind, n := range map[websocket.MessageType]int{websocket.MessageBinary: 1, websocket.MessageText: 16<<20 + 1} {
		conn := upgrade(t, address)
		c := newPeer(t, socketCarrier{conn})
		_ = conn.Write(t.Context(), kind, make([]byte, n))
		c.awaitClose()
	}
}

func TestHostRefusals(t *testing.T) {
	t.Parallel()
	echo, denied, closed := echoPort(t), listen(t), listen(t)
	c := connect(t, startHost(t, channel.HostOptions{
		Allow:  []string{fmt.Sprintf("localhost:%d,127.0.0.1:%d", echo, port(closed))},
		Limits: channel.Limits{MaxChannels: 2},
	})).initialize()
	create := func(params object, code int) *message {
		t.Helper()
		m := c.call("createTcpConnection", params)
		wantCode(t, m, code)
		return m
	}
	const uri = "ahp-tcp:/b"
	first := c.create("ahp-tcp:/a", echo)
	for _, port := range []any{0, -1, 65536, 65536 + echo, float64(echo) + 0.5, fmt.Sprint(echo), nil} {
		create(destination(uri, port), -32602)
	}
	for _, host := range []any{"", "http://127.0.0.1", "127.0.0.1/x", "::1%a/x\n", 7, nil} {
		create(object{"channel": uri, "host": host, "port": echo}, -32602)
	}
	for _, other := range []string{"", root, "tcp:/a"} {
		create(destination(other, echo), -32602)
	}
	create(destination(uri, port(denied)), -32009)
	create(destination(first.uri, echo), -32010)
	closed.Close()
	if m := create(destination(uri, port(closed)), -32012); strings.Contains(m.Error.Message+string(m.Error.Data), "refused") {
		t.Errorf("the system's error reached the client: %+v", m.Error)
	}

	wantCode(t, c.call("subscribe", windowed(uri, tiny)), -32008)
	wantCode(t, c.call("subscribe", object{"channel": "ahp-session:/x"}), -32008)
	wantCode(t, c.call("subscribe", object{"channel": first.uri}), -32602)
	for _, offer := range []limits{{4096, 1023}, {0, 1024}, {-1, 1024}} {
		wantCode(t, c.call("subscribe", windowed(first.uri, offer)), -32602)
	}

	// The failures have kept neither the URI nor a place under the cap.
	second := c.create(uri, echo)
	create(destination("ahp-tcp:/c", echo), -32012)
	second.signal("unsubscribe")
	c.create("ahp-tcp:/c", echo)
	first.subscribe(tiny).wantEcho(noise(100))
}

func TestHostOverStream(t *testing.T) {
	t.Parallel()
	host, err := channel.NewHost(channel.HostOptions{Limits: channel.Limits{WindowBytes: 1, MaxFrameBytes: 1024}})
	if err != nil {
		t.Fatal(err)
	}
	near, far := net.Pipe()
	served := make(chan error, 1)
	go func() { served <- host.ServeStream(t.Context(), far) }()
	c := client{newPeer(t, lineCarrier{near, bufio.NewReader(near)})}.initialize()
	c.write("nonsense")
	wantCode(t, c.response("null"), -32700)
	c.write(`{"jsonrpc":"2.0","id":90,"method":"ping","params":{"channel":"ahp-root://"}}` + "\r")
	wantCode(t, c.response("90"), 0)
	c.create("ahp-tcp:/é😀", echoPort(t)).subscribe(limits{1, 1024}).wantEcho(noise(3000))
	near.Close()
	if err := <-served; err != nil {
		t.Error(err)
	}
}
