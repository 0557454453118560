//go:build unix

package cmd

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"net"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// trackerTalk is all that happens on one connection of a transcript.
type trackerTalk struct {
	sent, replies string
	records       []string
}

func (s *site) trackerTalks(protocol string) (talks []trackerTalk) {
	transcript, err := os.ReadFile(s.path("OPS/gps/_tcp/" + protocol + ".txtest"))
	s.must(err)
	steps := regexp.MustCompile(`(?m)^(?:(>>|<<) (x?)"(.*)"|append positions (.*))$`)
	for _, connection := range strings.Split(string(transcript), "\nconnect\n")[1:] {
		var talk trackerTalk
		for _, step := range steps.FindAllStringSubmatch(connection, -1) {
			data := step[3]
			if step[2] == "x" {
				data = s.unhex(data)
			}
			switch step[1] {
			case ">>":
				talk.sent += data
			case "<<":
				talk.replies += data
			default:
				talk.records = append(talk.records, step[4])
			}
		}
		talks = append(talks, talk)
	}
	return talks
}

func (s *site) unhex(digits string) string {
	data, err := hex.DecodeString(digits)
	s.must(err)
	return string(data)
}

// track sends data in writes of the given size, and returns all that comes back.
func (s *site) track(port, data string, size int) string {
	c := s.dial("127.0.0.1:"+port, "")
	for part := range slices.Chunk([]byte(data), size) {
		c.send(string(part))
	}
	s.must(c.conn.(*net.TCPConn).CloseWrite())
	return c.rest()
}

func (s *site) storedPositions() []string {
	return strings.Split(strings.TrimSpace(s.run("streams", "read", "positions")), "\n")
}

func TestGPSExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	port := s.serveExample("gps")
	var want []string
	for _, protocol := range []string{"gt06", "teltonika", "tk103", "jt808"} {
		for _, talk := range s.trackerTalks(protocol) {
			for _, size := range []int{1, 1 << 12} {
				if got := s.track(port, talk.sent, size); got != talk.replies || got == "" {
					t.Errorf("%s in writes of %d: got %x, want %x", protocol, size, got, talk.replies)
				}
				want = append(want, talk.records...)
			}
		}
	}
	parse := func(records []string) (values []any) {
		s.must(json.Unmarshal([]byte("["+strings.Join(records, ",")+"]"), &values))
		return values
	}
	if got := s.storedPositions(); !reflect.DeepEqual(parse(got), parse(want)) {
		t.Errorf("stored:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
	reported := s.run("errors")
	for _, protocol := range []string{"GT06: ", "Teltonika: ", "TK103: ", "JT808: "} {
		if !strings.Contains(reported, protocol) {
			t.Errorf("nothing is reported with %q:\n%s", protocol, reported)
		}
	}
	if strings.Contains(reported, "unhandled") {
		t.Errorf("a message was neither answered nor reported:\n%s", reported)
	}
}

func TestGPSExampleNamesATrackerAsItsRecordsDo(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	port := s.serveExample("gps")
	for _, protocol := range []string{"gt06", "teltonika", "tk103", "jt808"} {
		talks := s.trackerTalks(protocol)
		talk := talks[slices.IndexFunc(talks, func(talk trackerTalk) bool { return talk.records != nil })]
		var record struct{ ID string }
		s.must(json.Unmarshal([]byte(talk.records[0]), &record))
		watcher := s.trace("--name", record.ID)
		s.track(port, talk.sent, 1<<12)
		watcher.stdout.await(`\(` + record.ID + `\)  connect`)
	}
}

func TestGPSExampleReadsOnAfterStrayBytes(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	port := s.serveExample("gps")
	for _, tc := range []struct{ protocol, greeting, stray string }{
		{"gt06", s.unhex("78780d01049015420323751800011f170d0a"), "(\x7e\x00\x0f"},
		{"teltonika", "\x00\x0f490154203237518", "(\x7e\x78\x78"},
		{"tk103", "(013900001111BP00HSO)", "(013900001111BR0026"},
		{"jt808", s.unhex("7e0002000001390000111100013b7e"), "\x7e"},
		{"jt808", s.unhex("7e0002000001390000111100013b7e"), "\x7e\x02\x00"},
	} {
		reply := s.track(port, tc.greeting, 64)
		if got := s.track(port, tc.greeting+tc.stray+tc.greeting, 64); got != reply+reply || reply == "" {
			t.Errorf("%s with %x: got %x, want %x twice", tc.protocol, tc.stray, got, reply)
		}
	}
}

func TestGPSExampleTellsTheTime(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	port := s.serveExample("gps")
	start := time.Now().Truncate(time.Second)
	gt06 := s.track(port, s.unhex("7878058a0001fc960d0a"), 64)
	jt808 := s.track(port, s.unhex("7e0004000001390000111100013d7e"), 64)
	if len(gt06) != 16 || len(jt808) < 21 {
		t.Fatalf("got %x and %x", gt06, jt808)
	}
	fromGT06 := time.Date(2000+int(gt06[4]), time.Month(gt06[5]), int(gt06[6]), int(gt06[7]), int(gt06[8]), int(gt06[9]), 0, time.UTC)
	fromJT808, err := time.Parse("060102150405", hex.EncodeToString([]byte(jt808[13:19])))
	s.must(err)
	for _, told := range []time.Time{fromGT06, fromJT808} {
		if told.Before(start) || told.After(time.Now()) {
			t.Errorf("at %v, a tracker was told %v", start, told)
		}
	}
}

// fullTeltonikaPacket is a login, and as many records as a packet can count.
func fullTeltonikaPacket() string {
	data := slices.Concat([]byte{8, 255}, make([]byte, 255*30), []byte{255})
	var crc uint32
	for _, b := range data {
		crc ^= uint32(b)
		for range 8 {
			crc = crc>>1 ^ crc&1*0xa001
		}
	}
	packet := binary.BigEndian.AppendUint64(nil, uint64(len(data)))
	packet = append(packet, data...)
	packet = binary.BigEndian.AppendUint32(packet, crc)
	return "\x00\x0f490154203237518" + string(packet)
}

func TestGPSExampleStoresAFullPacket(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	if got := s.track(s.serveExample("gps"), fullTeltonikaPacket(), 1<<14); got != "\x01\x00\x00\x00\xff" {
		t.Errorf("got %x", got)
	}
	if got := len(s.storedPositions()); got != 255 {
		t.Errorf("stored %d records", got)
	}
}

func TestGPSExampleAcknowledgesOnlyWhatItStored(t *testing.T) {
	s := newSite(t)
	s.copyExample("gps")
	port := portOf(s.startExample("gps", "--stream-max-bytes-per-tenant", "1024").addrs["default"])
	if got := s.track(port, fullTeltonikaPacket(), 1<<14); got != "\x01" {
		t.Errorf("got %x, want only the reply to the login", got)
	}
}
