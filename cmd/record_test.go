//go:build unix

package cmd

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

// keepRecording stops a daemon, which ends its recorder, and saves the transcript in a stack's folder.
func (s *site) keepRecording(daemon, recorder *process, stack string) string {
	s.Helper()
	daemon.stop(sigterm)
	if code := recorder.exitCode(); code != 0 {
		s.Fatalf("the recorder's exit code is %d", code)
	}
	text := recorder.stdout.String()
	s.write("OPS/"+stack+"/recorded.txtest", text)
	s.Log(text)
	return text
}

// expectRecordingToHold plays the recording, which must pass, and then fail once a rule is changed.
func (s *site) expectRecordingToHold(file, old, changed string) {
	s.Helper()
	s.run("test", "--only", "recorded")
	s.edit("OPS/"+file, old, changed)
	out, err := s.command("test", "--only", "recorded").CombinedOutput()
	if err == nil || !strings.Contains(string(out), "- expected, + got") {
		s.Errorf("with %s in place of %s: %v\n%s", changed, old, err, out)
	}
	s.edit("OPS/"+file, changed, old)
}

func (s *site) expectInRecording(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Errorf("the transcript lacks %q", part)
		}
	}
}

// exchange sends data, and reads a reply of a known size.
func (c *client) exchange(data string, size int) {
	c.Helper()
	c.send(data)
	_, err := io.ReadFull(c.r, make([]byte, size))
	c.must(err)
}

// hangUp returns once the daemon has closed the connection too.
func (c *client) hangUp() {
	c.Helper()
	c.must(c.conn.(*net.TCPConn).CloseWrite())
	c.rest()
}

const (
	gt06Login = "78780d01049015420323751800011f170d0a"
	gt06Alarm = "78781f161a03040c1e00c903a1fe20079475d02a185a0106010d0a0001020006495a0d0a"
	gt06Clock = "7878058a0001fc960d0a"
)

func TestARecordingOfTrackersPlays(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	daemon := s.startExample("gps")
	port := portOf(daemon.addrs["default"])
	recorder := s.trace("gps", "--txtest")
	for _, protocol := range []string{"gt06", "teltonika", "tk103", "jt808"} {
		for _, talk := range s.trackerTalks(protocol) {
			s.track(port, talk.sent, 7)
		}
	}
	s.track(port, s.unhex(gt06Login+"0102"+gt06Clock+"78781f"), 64)
	text := s.keepRecording(daemon, recorder, "gps/_tcp")
	s.expectInRecording(text, `>> x"01 02"`, `"lat":52.52`, "report GT06: wrong CRC")
	s.expectRecordingToHold("gps/_tcp/gt06.txcl", "p.north == 1", "p.north == 0")
}

func TestARecordingFollowsOneNameFromTheMiddleOfAConnection(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	daemon := s.startExample("gps")
	c := s.dial(daemon.addrs["default"], "")
	c.exchange(s.unhex(gt06Login), 10)

	recorder := s.trace("--name", "490154203237518", "--txtest")
	c.exchange(s.unhex(gt06Alarm), 10)
	s.track(portOf(daemon.addrs["default"]), "(013900001111BP00HSO)", 64)
	s.track(portOf(daemon.addrs["default"]), s.unhex(gt06Login+gt06Alarm), 64)
	c.hangUp()
	text := s.keepRecording(daemon, recorder, "gps/_tcp")
	s.expectInRecording(text, "\nresume ", `"id":"490154203237518"`, "\nconnect ")
	if strings.Contains(text, "BP00") || strings.Count(text, "append positions") != 2 {
		t.Error("the transcript is not that of the one device")
	}
	s.expectRecordingToHold("gps/_tcp/gt06.txcl", "{id: @tcp.state.id,", "{id: @tcp.state.zone,")
}

func TestARecordingHasTheAnswersOfHTTP(t *testing.T) {
	s := newSite(t)
	s.copyExample("hl7")
	posted := s.sinkFor("hl7")
	daemon := s.startExample("hl7")
	recorder := s.trace("--client", "127.0.0.1", "--txtest")
	for _, status := range []int32{http.StatusOK, http.StatusBadRequest, http.StatusBadGateway} {
		posted.status.Store(status)
		s.track(portOf(daemon.addrs["default"]), "\vMSH|^~\\&|LAB|EAST|EHR|WEST|20240305||ORU^R01|42|P|2.5\rPID|1||7||M\xfcller\x1c\r", 64)
	}
	text := s.keepRecording(daemon, recorder, "hl7/_tcp")
	s.expectInRecording(text, "/hl7 200\n", "/hl7 400\n", "/hl7 502\n", "MSA|AA|42", "MSA|AE|42", "MSA|AR|42")
	s.expectRecordingToHold("hl7/_tcp/hl7.txcl", "[400, 409", "[401, 409")
	s.expectRecordingToHold("hl7/_tcp/hl7.txcl", `body_path = "@client.text"`, `body_path = "._sep"`)
}

func TestARecordingHasWhatOthersDidToKVAndTopics(t *testing.T) {
	s := newSite(t)
	s.copyExample("redis")
	daemon := s.startExample("redis")
	c, other := s.dial(daemon.addrs["default"], ""), s.dial(daemon.addrs["default"], "")
	other.ask("SET n 41", "+OK\r")
	other.exchange("*3\r\n$3\r\nSET\r\n$1\r\nb\r\n$2\r\n\xff\x00\r\n", 5)
	other.exchange("SUBSCRIBE theirs\r\n", 35)

	recorder := s.trace("--client", c.conn.LocalAddr().String(), "--txtest")
	c.ask("INCR n", ":42\r")
	c.ask("INCR n", ":43\r")
	c.exchange("GET b\r\n", 8)
	other.ask("DEL n", ":1\r")
	c.ask("GET n", "$-1\r")
	c.exchange("SUBSCRIBE ours\r\n", 33)
	other.ask("PUBLISH ours hi", ":1\r")
	c.exchange("", 35)
	c.ask("PUBLISH theirs ho", ":1\r")
	c.ask("QUIT", "+OK\r")
	c.expectClose()
	other.hangUp()
	text := s.keepRecording(daemon, recorder, "redis/_tcp")
	s.expectInRecording(text, " 41\n", "\nunset ", "\ndeliver ", "receivers theirs 1\n", "\nclosed\n")
	if seeds := strings.Count(text, "\nkv "); seeds != 2 {
		t.Errorf("%d keys are set up; want the two that another client wrote", seeds)
	}
	s.expectRecordingToHold("redis/_tcp/redis.txcl", "-1, 1)", "-1, 2)")
}

// serveRules deploys one file of rules as own/_tcp.
func (s *site) serveRules(rules string) *process {
	s.write("OPS/own/_tcp/own.txcl", rules)
	return s.startExample("own")
}

func TestARecordingHasTimersMessagesAndTheClock(t *testing.T) {
	var asked atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "{\n\"heard\": \""+r.Header.Get("Key")+"\"\n}")
	}))
	defer service.Close()
	s := newSite(t)
	daemon := s.serveRules(`SCOPE 100
RULE open WHEN @tcp.phase == "connect"
  EMIT @tcp.res.join = "all", @tcp.res.events = ["message", "close"], @tcp.res.timer.a = "20ms", @tcp.res.timer.b = "20ms"
RULE timer WHEN @tcp.phase == "timer" EMIT @tcp.res.send = f"rang {@tcp.timer}\n"
RULE message WHEN @tcp.phase == "message" EMIT @tcp.res.send = f"got {@tcp.message.n}\n"
RULE close WHEN @tcp.phase == "close" WITH stream = "ends", value = @tcp.close.reason EXEC "txco://stream/append"
RULE now WHEN @client.text == "now" EMIT .now = &now("millis"), .id = &uuid(), .conn = @tcp.session.id
RULE self WHEN @client.text == "self" WITH topic = "all", text = {n: 1}, self = true EXEC "txco://tcp/send"
RULE ask WHEN @client.text == "ask" WITH secrets.headers.Key.secret = "KEY", status_into = "._status" EXEC "` + service.URL + `"
RULE quiet WHEN @client.text == "quiet" EMIT @tcp.res.frame = {quiet: "10ms"}, @tcp.res.send = "go on\n"
RULE paused WHEN @client.text == x"1b 5b 32 4a" EMIT @tcp.res.send = "paused\n"
SCOPE 200
RULE retry WHEN ._status == 503 EMIT @goto = 100
`)
	set := s.command("secrets", "set", "KEY")
	set.Stdin = strings.NewReader("hunter2")
	s.must(set.Run())
	recorder := s.trace("--txtest")
	c := s.dial(daemon.addrs["default"], "")
	c.exchange("", 14)
	c.send("now\n")
	_, err := c.r.ReadString('\n')
	s.must(err)
	c.ask("self", "{}")
	c.expect("got 1")
	s.run("send", "all", "--json", `{"n":2}`)
	c.expect("got 2")
	c.ask("ask", `{"heard":"[REDACTED]"}`)
	c.ask("quiet", "go on")
	c.exchange("\x1b[2J", 7)
	c.hangUp()
	text := s.keepRecording(daemon, recorder, "own/_tcp")
	s.expectInRecording(text, "< rang a\n", "respond once ", `send all --json {"n":2}`, `append ends "eof"`, `"id":"<any>"`)
	if strings.Contains(text, "hunter2") || strings.Contains(text, "\x1b") {
		t.Error("the transcript has a secret or a control character")
	}
	s.expectRecordingToHold("own/_tcp/own.txcl", `timer.b = "20ms"`, `timer.b = "20s"`)
}

func TestARecordingHonoursRedact(t *testing.T) {
	s := newSite(t)
	daemon := s.serveRules(`SCOPE 100
RULE login WHEN exists @client.json.token WITH redact = "@client.json.token", key = "token", value = @client.json.token
  EXEC "txco://kv/set" EMIT @tcp.res.state.token = @client.json.token, .ok = true
RULE check WHEN exists @client.json.check WITH key = "token" EXEC "txco://kv/get" EMIT .ok = true
`)
	c := s.dial(daemon.addrs["default"], "")
	c.ask(`{"token":"hunter2"}`, `{"ok":true}`)
	recorder := s.trace("--txtest")
	c.ask(`{"check":1}`, `{"ok":true}`)
	c.ask("hunter2", "{}")
	c.ask(`{"token":"hunter2"}`, `{"ok":true}`)
	c.hangUp()
	text := s.keepRecording(daemon, recorder, "own/_tcp")
	s.expectInRecording(text, "# The rules redact data", "# A run is left out here")
	if strings.Contains(text, "hunter2") {
		t.Error("the transcript has what is redacted")
	}
	s.expectRecordingToHold("own/_tcp/own.txcl", ".ok = true", ".ok = 1")
}

func TestCtrlCEndsARecording(t *testing.T) {
	s := newSite(t)
	daemon := s.serveRules("SCOPE 100\nRULE echo WHEN exists @client.text EMIT .said = @client.text\n")
	recorder, empty := s.trace("--txtest"), s.trace("--name", "nobody", "--txtest")
	s.dial(daemon.addrs["default"], "").ask("hi", `{"said":"hi"}`)
	recorder.stderr.await("recording connection")
	if code := recorder.stop(os.Interrupt); code != 0 || !strings.HasSuffix(recorder.stdout.String(), "> hi\n< {\"said\":\"hi\"}\n") {
		t.Errorf("exit code %d", code)
	}
	if code := empty.stop(os.Interrupt); code != 1 || !strings.Contains(empty.stderr.String(), "there is no run") {
		t.Errorf("with nothing recorded, the exit code is %d", code)
	}
}
