package mqtt

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net/url"
	"time"
)

// version is the protocol level in a CONNECT.
type version byte

const (
	version311 version = 4
	version5   version = 5
)

// The first byte of each packet that a publisher sends or gets.
const (
	connect    = 0x10
	connack    = 0x20
	publish    = 0x32 // at QoS 1
	puback     = 0x40
	pingreq    = 0xc0
	pingresp   = 0xd0
	disconnect = 0xe0
)

// maxIncoming bounds a packet from the broker, which has only acknowledgements to send.
const maxIncoming = 16 << 10

var errProtocol = errors.New("the answer is not MQTT; check the URL's port, and whether it needs mqtts://")

// packet is one from the broker.
type packet struct {
	kind byte
	body []byte
}

func readPacket(r *bufio.Reader) (packet, error) {
	kind, err := r.ReadByte()
	if err != nil {
		return packet{}, err
	}
	if kind != connack && kind != puback && kind != pingresp && kind != disconnect {
		return packet{}, errProtocol
	}
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return packet{}, err
	}
	if size > maxIncoming {
		return packet{}, errProtocol
	}
	p := packet{kind, make([]byte, size)}
	_, err = io.ReadFull(r, p.body)
	return p, err
}

// reasonAt returns the code at an offset of the body. MQTT leaves out one that means success.
func (p packet) reasonAt(offset int) reason {
	if offset >= len(p.body) {
		return 0
	}
	return reason(p.body[offset])
}

func appendString(b []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(s))), s...)
}

// appendProperties says that a packet has none.
func (v version) appendProperties(b []byte) []byte {
	if v == version5 {
		return append(b, 0)
	}
	return b
}

// connectPacket asks for a clean session, which ends with its connection.
func (v version) connectPacket(clientID string, user *url.Userinfo) []byte {
	const cleanStart, hasPassword, hasUser = 0x02, 0x40, 0x80
	flags, payload := byte(cleanStart), appendString(nil, clientID)
	password, _ := user.Password()
	if user.Username() != "" || password != "" {
		flags |= hasUser
		payload = appendString(payload, user.Username())
	}
	if password != "" {
		flags |= hasPassword
		payload = appendString(payload, password)
	}
	body := append(appendString(nil, "MQTT"), byte(v), flags)
	body = binary.BigEndian.AppendUint16(body, uint16(keepAlive/time.Second))
	body = append(v.appendProperties(body), payload...)
	return append(binary.AppendUvarint([]byte{connect}, uint64(len(body))), body...)
}

// message is one to publish.
type message struct {
	topic   string
	payload []byte
	retain  bool
}

// appendPublishHeader appends all of a PUBLISH but its payload.
func (v version) appendPublishHeader(b []byte, m message, id uint16) []byte {
	kind := byte(publish)
	if m.retain {
		kind |= 1
	}
	properties := v.appendProperties(nil)
	b = binary.AppendUvarint(append(b, kind), uint64(2+len(m.topic)+2+len(properties)+len(m.payload)))
	b = binary.BigEndian.AppendUint16(appendString(b, m.topic), id)
	return append(b, properties...)
}

// limits are those of a connection.
type limits struct {
	window     int    // how many messages may await their acknowledgement
	packetSize uint32 // in bytes
	keepAlive  time.Duration
}

// narrow applies the properties of an MQTT 5 CONNACK, which start with their length.
func (l *limits) narrow(properties []byte) error {
	const serverKeepAlive, receiveMaximum, maximumPacketSize = 0x13, 0x21, 0x27
	size, n := binary.Uvarint(properties)
	if n <= 0 || size != uint64(len(properties)-n) {
		return errProtocol
	}
	for rest := properties[n:]; len(rest) > 0; {
		id, data := rest[0], rest[1:]
		size := propertySize(id, data)
		if size > len(data) {
			return errProtocol
		}
		switch id {
		case serverKeepAlive:
			if seconds := binary.BigEndian.Uint16(data); seconds > 0 {
				l.keepAlive = min(l.keepAlive, time.Duration(seconds)*time.Second)
			}
		case receiveMaximum:
			l.window = min(l.window, max(int(binary.BigEndian.Uint16(data)), 1))
		case maximumPacketSize:
			l.packetSize = binary.BigEndian.Uint32(data)
		}
		rest = data[size:]
	}
	return nil
}

// propertySize returns how much of data a CONNACK's property takes. That is more than there is if it is malformed.
func propertySize(id byte, data []byte) int {
	stringEnd := func(start int) int {
		if start+2 > len(data) {
			return start + 2
		}
		return start + 2 + int(binary.BigEndian.Uint16(data[start:]))
	}
	switch id {
	case 0x24, 0x25, 0x28, 0x29, 0x2a: // bytes
		return 1
	case 0x13, 0x21, 0x22: // short integers
		return 2
	case 0x11, 0x27: // long integers
		return 4
	case 0x12, 0x15, 0x16, 0x1a, 0x1c, 0x1f: // strings
		return stringEnd(0)
	case 0x26: // a pair of strings
		return stringEnd(stringEnd(0))
	}
	return len(data) + 1
}
