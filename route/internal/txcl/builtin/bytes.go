package txcl

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/txco/txco/route/internal/txcl/checksum"
	"github.com/txco/txco/route/internal/txcl/pack"
	"github.com/txco/txco/route/internal/txcl/syntax"
	"github.com/txco/txco/route/internal/value"
)

var errNotCompiled = errors.New("the rule has an error")

// firstLiteral returns a call's first argument, or nil after an error.
func (c *compiler) firstLiteral(fn *function, call *syntax.Call, what string) *syntax.Literal {
	literal, ok := call.Args[0].(*syntax.Literal)
	if !ok || !literal.Value.IsString() {
		c.Errorf(call.Args[0].Position(), "%s takes %s first, written out in quotes", fn.label, what)
		return nil
	}
	return literal
}

// layout returns nil after an error.
func (c *compiler) layout(fn *function, call *syntax.Call, use pack.Use) *pack.Layout {
	literal := c.firstLiteral(fn, call, `a layout such as "id:u16 rest:bytes[*]"`)
	if literal == nil {
		return nil
	}
	layout, err := pack.Compile(literal.Value.Text(), use)
	if err != nil {
		c.Errorf(literal.Inside(err.Offset), "%s", err.Message)
	}
	return layout
}

func (c *compiler) bindUnpack(fn *function, call *syntax.Call) *function {
	layout := c.layout(fn, call, pack.ToUnpack)
	if layout == nil {
		return fn.failing(errNotCompiled)
	}
	fn.binary = func(f *Frame, _, data value.Value) value.Value {
		v, err := layout.Unpack(&f.Env.Arena, data.Bytes())
		if err != nil {
			return f.fail(err)
		}
		return v
	}
	return fn
}

func (c *compiler) bindPack(fn *function, call *syntax.Call) *function {
	layout := c.layout(fn, call, pack.ToPack)
	if layout == nil {
		return fn.failing(errNotCompiled)
	}
	if given := len(call.Args) - 1; given != layout.Values() {
		c.Errorf(call.Pos, "&pack takes one value for each field: this layout needs %d, and has %d", layout.Values(), given)
		return fn.failing(errNotCompiled)
	}
	fn.call = func(f *Frame, args []value.Value) value.Value {
		v, err := layout.Pack(&f.Env.Arena, args[1:])
		if err != nil {
			return f.fail(err)
		}
		return v
	}
	return fn
}

func (c *compiler) bindChecksum(fn *function, call *syntax.Call) *function {
	literal := c.firstLiteral(fn, call, `a name such as "crc16/modbus"`)
	if literal == nil {
		return fn.failing(errNotCompiled)
	}
	sum := checksum.Named(literal.Value.Text())
	if sum == nil {
		// Their names are too much alike for the nearest to be a good guess.
		c.Errorf(literal.Pos, "there is no checksum %.40q; use %s", literal.Value.Text(), either(checksum.Names()))
		return fn.failing(errNotCompiled)
	}
	fn.binary = func(_ *Frame, _, data value.Value) value.Value { return value.NewInt(int64(sum(data.Bytes()))) }
	return fn
}

func hmacHex(f *Frame, key, message value.Value) value.Value {
	mac := hmac.New(sha256.New, key.Bytes())
	mac.Write(message.Bytes())
	return f.Env.Arena.String(hex.AppendEncode(f.Env.Arena.Buffer(2*sha256.Size), mac.Sum(nil)))
}

var errCharset = errors.New(`unknown character set: give an IANA name, such as "windows-1252" or "utf-16le"`)

// charset returns nil for a name that is not known.
func charset(name string) encoding.Encoding {
	found, _ := ianaindex.IANA.Encoding(name)
	return found
}

func decode(f *Frame, data, name value.Value) value.Value {
	return transcode(f, data, name, func(e encoding.Encoding) ([]byte, error) { return e.NewDecoder().Bytes(data.Bytes()) })
}

func encode(f *Frame, text, name value.Value) value.Value {
	if !utf8.Valid(text.Bytes()) {
		return f.fail(errors.New("the text is not UTF-8; &decode it first"))
	}
	return transcode(f, text, name, func(e encoding.Encoding) ([]byte, error) { return e.NewEncoder().Bytes(text.Bytes()) })
}

func transcode(f *Frame, from, name value.Value, convert func(encoding.Encoding) ([]byte, error)) value.Value {
	const growth = 3 // the most that a byte becomes
	a, set := &f.Env.Arena, charset(name.Text())
	if set == nil {
		return f.fail(errCharset)
	}
	if !a.Fits(growth * from.Len()) {
		return value.Value{}
	}
	out, err := convert(set)
	if err != nil {
		return f.fail(errors.New("the text has a character that the character set lacks"))
	}
	a.Take(len(out))
	return a.Borrow(out)
}
