package ops

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	"github.com/txco/txco/route/internal/txcl"
	"github.com/txco/txco/route/internal/value"
	"github.com/txco/txco/route/internal/vault"
)

// direction tells the two AES ops apart.
type direction bool

const (
	encrypt direction = true
	decrypt direction = false
)

const (
	gcmIVBytes  = 12
	gcmTagBytes = 16
	// cipherBytes is about what the round keys and a mode's tables take.
	cipherBytes = 2 << 10
)

// aesCall is an AES op as its rule describes it, less the key. Its errors quote no option.
type aesCall struct {
	direction direction
	mode      string
	iv, data  []byte
}

func (d direction) start(o *Caller, f *txcl.Frame) (Call, error) {
	c := aesCall{d, strings.ToLower(textOption(f, "mode")), f.Option("iv").Bytes(), f.Option("data").Bytes()}
	if err := c.check(); err != nil {
		return Call{}, err
	}
	if f.Option("key").Exists() {
		result, err := c.result(f, textOption(f, "key"))
		return Call{Result: result}, err
	}
	tenant, stack := f.Env.Conn.Tenant, f.Rule.Scope.Stack.Name
	name := f.Env.Arena.Text(f.Option("secrets").Get("key").Get("secret"))
	optional := f.Option("key_optional").IsTrue()
	task := func(ctx context.Context, _ *Allowance) (Outcome, error) {
		key, err := o.Vault.Reveal(ctx, tenant, stack, name)
		if optional && errors.Is(err, vault.ErrNoSecret) {
			return Outcome{Result: func() (value.Value, error) { return placeInto(f, value.NewNull()), nil }}, nil
		}
		return Outcome{Result: func() (value.Value, error) { return c.result(f, key) }}, err
	}
	return Call{Task: task, Fuel: secretFuel}, nil
}

func (c aesCall) check() error {
	ivBytes := aes.BlockSize
	if c.mode == "gcm" {
		ivBytes = gcmIVBytes
	}
	switch {
	case c.mode != "cbc" && c.mode != "ctr" && c.mode != "gcm":
		return errors.New(`mode takes "cbc", "ctr" or "gcm"`)
	case len(c.iv) != ivBytes:
		return fmt.Errorf(`with %s, iv must be %d bytes; write hex digits as x"…", or use &unhex`, c.mode, ivBytes)
	case c.mode == "cbc" && len(c.data)%aes.BlockSize != 0 && c.direction == encrypt:
		return errors.New("with cbc, data must be a multiple of 16 bytes; pad it as the protocol says, with &pad or &repeat")
	case c.mode == "cbc" && len(c.data)%aes.BlockSize != 0:
		return errors.New("with cbc, data must be a multiple of 16 bytes; give just the encrypted part, after any &unhex or &b64decode")
	}
	return nil
}

// result runs the cipher, and places what it gives.
func (c aesCall) result(f *txcl.Frame, key string) (value.Value, error) {
	a := &f.Env.Arena
	a.Charge(cipherBytes + len(key))
	block, err := newAES(key, strings.ToLower(textOption(f, "key_encoding")))
	if err != nil {
		return value.Value{}, err
	}
	a.Work(len(c.data))
	out, err := c.apply(block, a.Buffer(len(c.data)+gcmTagBytes))
	if err != nil {
		return value.Value{}, err
	}
	return placeInto(f, a.String(out)), nil
}

// newAES does not pass on the decoders' errors, which quote the key.
func newAES(text, encoding string) (cipher.Block, error) {
	var key []byte
	var err error
	switch encoding {
	case "hex":
		key, err = hex.DecodeString(text)
	case "base64":
		key, err = base64.StdEncoding.DecodeString(text)
	default:
		key = []byte(text)
	}
	if err != nil {
		return nil, fmt.Errorf("the key is not %s; mend it, or change key_encoding", encoding)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, errors.New("the key must be 16, 24 or 32 bytes; if it is written in hex or base64, say so with key_encoding")
	}
	return block, nil
}

// apply fills an empty buffer that has room for the data and a tag.
func (c aesCall) apply(block cipher.Block, buffer []byte) ([]byte, error) {
	out := buffer[:len(c.data)]
	switch {
	case c.mode == "gcm":
		return c.applyGCM(block, buffer)
	case c.mode == "ctr":
		cipher.NewCTR(block, c.iv).XORKeyStream(out, c.data)
	case c.direction == encrypt:
		cipher.NewCBCEncrypter(block, c.iv).CryptBlocks(out, c.data)
	default:
		cipher.NewCBCDecrypter(block, c.iv).CryptBlocks(out, c.data)
	}
	return out, nil
}

func (c aesCall) applyGCM(block cipher.Block, buffer []byte) ([]byte, error) {
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	if c.direction == encrypt {
		return gcm.Seal(buffer, c.iv, c.data, nil), nil
	}
	out, err := gcm.Open(buffer, c.iv, c.data, nil)
	if err != nil {
		return nil, errors.New("the gcm tag is wrong: the key or the iv differs from the sender's, or data is altered or does not end in its tag of 16 bytes")
	}
	return out, nil
}
