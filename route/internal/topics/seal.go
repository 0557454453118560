package topics

import (
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"
)

var errForged = errors.New("a notification is not sealed with the fleet's key")

// sealer keeps a fleet's messages from the database's other roles, any of which may
// listen to any channel and notify it. A payload is "NODE BASE64": its sender's name,
// and then a nonce and the encrypted piece.
type sealer struct {
	node       string
	aead       cipher.AEAD
	channelKey []byte
}

func newSealer(fleetKey []byte) *sealer {
	// Unlike GCM's, these random nonces are long enough for any number of messages.
	aead, err := chacha20poly1305.NewX(mac(fleetKey, "txco topic messages"))
	if err != nil {
		panic(err) // a MAC has the length of a key
	}
	return &sealer{node: rand.Text()[:12], aead: aead, channelKey: mac(fleetKey, "txco topic channels")}
}

func mac(key []byte, text string) []byte {
	h := hmac.New(sha256.New, key)
	h.Write([]byte(text))
	return h.Sum(nil)
}

// hide returns a channel's name in the database, which cannot be guessed without the key.
func (s *sealer) hide(channel string) string { return hex.EncodeToString(mac(s.channelKey, channel)) }

func (s *sealer) seal(p piece) string {
	plain, _ := binary.Append(nil, binary.BigEndian, p.pieceHeader) // fails only for a type of no fixed size
	plain = append(plain, p.data...)
	nonce := make([]byte, s.aead.NonceSize())
	_, _ = rand.Read(nonce) // never fails
	sealed := s.aead.Seal(nonce, nonce, plain, []byte(s.node))
	return s.node + " " + base64.StdEncoding.EncodeToString(sealed)
}

func (s *sealer) isOwn(payload string) bool { return strings.HasPrefix(payload, s.node) }

func (s *sealer) open(payload string) (sender string, p piece, err error) {
	sender, text, _ := strings.Cut(payload, " ")
	sealed, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(sealed) < s.aead.NonceSize() {
		return "", p, errForged
	}
	nonce, sealed := sealed[:s.aead.NonceSize()], sealed[s.aead.NonceSize():]
	plain, err := s.aead.Open(nil, nonce, sealed, []byte(sender))
	if err != nil {
		return "", p, errForged
	}
	n, err := binary.Decode(plain, binary.BigEndian, &p.pieceHeader)
	p.data = plain[n:]
	return sender, p, err
}
