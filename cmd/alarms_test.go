//go:build unix

package cmd

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

// siaClock is the layout of a timestamp in SIA DC-09.
const siaClock = "_15:04:05,01-02-2006"

// siaFrame puts a message between its CRC-16/ARC and length, and a CR.
func siaFrame(message string) string {
	var crc uint16
	for _, b := range []byte(message) {
		crc ^= uint16(b)
		for range 8 {
			crc = crc>>1 ^ crc&1*0xa001
		}
	}
	return fmt.Sprintf("\n%04X%04X%s\r", crc, len(message), message)
}

// alarmPanel is a SIA DC-09 client with an AES key.
type alarmPanel struct {
	*client
	key cipher.Block
}

func (s *site) dialAsPanel(addr, key string) alarmPanel {
	block, err := aes.NewCipher([]byte(key))
	s.must(err)
	return alarmPanel{s.dial(addr, ""), block}
}

// seal pads and encrypts content, with the time of a clock that is ahead by skew.
func (p alarmPanel) seal(content string, skew time.Duration) string {
	content += time.Now().Add(skew).UTC().Format(siaClock)
	data := []byte(strings.Repeat("\xe9", aes.BlockSize-len(content)%aes.BlockSize) + content)
	cipher.NewCBCEncrypter(p.key, make([]byte, aes.BlockSize)).CryptBlocks(data, data)
	return fmt.Sprintf("%X", data)
}

// exchange sends a message, and returns the rest of an answer that must begin with prefix.
func (p alarmPanel) exchange(message, prefix string) string {
	p.Helper()
	p.send(siaFrame(message))
	frame, err := p.r.ReadString('\r')
	p.must(err)
	_, rest, found := strings.Cut(strings.TrimSuffix(frame, "\r"), prefix)
	if !found || frame != siaFrame(prefix+rest) {
		p.Fatalf("%s got %q, want a frame of %s", message, frame, prefix)
	}
	return rest
}

func (p alarmPanel) expectNow(stamp string) {
	p.Helper()
	// time.Parse would take the comma for the start of a fraction.
	spaced := strings.NewReplacer(",", " ")
	at, err := time.Parse(spaced.Replace(siaClock), spaced.Replace(stamp))
	if err != nil || time.Since(at).Abs() > patience {
		p.Fatalf("the answer's time is %q, want the present", stamp)
	}
}

func (p alarmPanel) expectNAK(message string) {
	p.Helper()
	p.expectNow(p.exchange(message, `"NAK"0000R0L0A0[]`))
}

func (p alarmPanel) expectSealedACK(message, address string) {
	p.Helper()
	data, err := hex.DecodeString(p.exchange(message, `"*ACK"`+address+"["))
	p.must(err)
	cipher.NewCBCDecrypter(p.key, make([]byte, aes.BlockSize)).CryptBlocks(data, data)
	_, stamp, _ := strings.Cut(string(data), "|]")
	p.expectNow(stamp)
}

// expectReports checks that txco errors has each of the texts, and no unhandled message.
func (s *site) expectReports(texts ...string) {
	s.Helper()
	listed := s.run("errors")
	for _, text := range texts {
		if !strings.Contains(listed, text) {
			s.Errorf("no %q among the errors:\n%s", text, listed)
		}
	}
	if strings.Contains(listed, "unhandled") {
		s.Errorf("a message was unhandled:\n%s", listed)
	}
}

func TestSIAExample(t *testing.T) {
	const key = "0123456789abcdef"
	s := newSite(t)
	s.copyExample("sia")
	addr := "127.0.0.1:" + s.serveExample("sia")
	for account, value := range map[string]string{"70AB": hex.EncodeToString([]byte(key)), "7002": "too short"} {
		set := s.command("secrets", "set", "SIA_KEY_"+account)
		set.Stdin = strings.NewReader(value)
		s.must(set.Run())
	}

	p := s.dialAsPanel(addr, key)
	p.exchange(`"SIA-DCS"0001L0#1234[#1234|NFA1]`, `"ACK"0001L0#1234[]`)
	p.expectSealedACK(`"*SIA-DCS"0002L0#70AB[`+p.seal("|#70AB|Nri1/BA3]", -25*time.Second), "0002L0#70AB")
	p.expectSealedACK(`"*ADM-CID"0003R1L0#70AB[`+p.seal("|#70AB|1130 01 003]", 15*time.Second), "0003R1L0#70AB")
	p.expectSealedACK(`"*NULL"0000L0#70AB[`+p.seal("]", 0), "0000L0#70AB")

	const header, opening = `"*SIA-DCS"0004L0#70AB[`, "|#70AB|NOP1]"
	p.expectNAK(header + p.seal(opening, -45*time.Second))
	p.expectNAK(header + p.seal(opening, 35*time.Second))
	p.expectNAK(header + s.dialAsPanel(addr, "another key here").seal(opening, 0))
	p.expectNAK(header + "not hex")
	p.expectNAK(`"*SIA-DCS"0004L0#1234[` + p.seal(opening, 0))
	// An account with a key takes no plain message, in either letter case, even if the key is unusable.
	for _, account := range []string{"70AB", "70ab", "7002"} {
		p.expectNAK(`"SIA-DCS"0005L0#` + account + "[NOP1]")
	}

	records := s.run("streams", "read", "alarms")
	if !regexp.MustCompile(`^.*"code":"FA".*\n.*"code":"BA".*"encrypted":true.*\n.*"code":"130".*\n$`).MatchString(records) {
		t.Errorf("the records are\n%swant FA, BA and 130", records)
	}
	s.expectReports("a replay", "another key", "no secret SIA_KEY_1234", "not encrypted", "account 7002")
}

func TestNMEAExample(t *testing.T) {
	s := newSite(t)
	s.copyExample("nmea")
	c := s.dial("127.0.0.1:"+s.serveExample("nmea"), "")
	// The transcript has the sentences, which go out a byte at a time, and their records.
	transcript, err := os.ReadFile(s.path("OPS/nmea/_tcp/nmea.txtest"))
	s.must(err)
	var want strings.Builder
	for line := range strings.Lines(string(transcript)) {
		if record, ok := strings.CutPrefix(line, "append positions "); ok {
			want.WriteString(strings.ReplaceAll(regexp.QuoteMeta(record), `"<any>"`, `\d+`))
		}
		if sentence, ok := strings.CutPrefix(line, "> "); ok {
			for b := range strings.SplitSeq(strings.TrimSpace(sentence)+"\r\n", "") {
				c.send(b)
			}
		}
	}
	s.must(c.conn.(*net.TCPConn).CloseWrite())
	c.expectClose()
	if got := s.run("streams", "read", "positions"); got == "" || !regexp.MustCompile("^"+want.String()+"$").MatchString(got) {
		t.Errorf("the records are\n%swant\n%s", got, &want)
	}
	s.expectReports("checksum is wrong", "without the one before it", "cut short", "malformed", "never came")
}
